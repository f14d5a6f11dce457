#include "lib/index/catalog_files.h"

#include "lib/base/random.h"
#include "lib/store/store.h"

#include <glib.h>
#include <inttypes.h>

enum { UUID_DIGITS = 32, PART_DIGITS = 16, SMALL_FILE_LIMIT = 4096, VERSION_LIMIT = 256 << 20 };

const char *rap_dataset_folder_url(const rap_dataset_folder *folder, rap_arena *arena,
                                   const char *path) {
    const char *url = rap_url_join(arena, folder->catalog->url, folder->name);
    return path ? rap_url_join(arena, url, path) : url;
}

static const char *uuid_text(rap_arena *arena, rap_uuid uuid) {
    return rap_arena_format(arena, "%016" PRIx64 "%016" PRIx64,
                            __builtin_bswap64(rap_load_u64(uuid.bytes)),
                            __builtin_bswap64(rap_load_u64(uuid.bytes + 8)));
}

static bool parse_uuid(rap_bytes text, rap_uuid *out) {
    if (text.size < UUID_DIGITS) return false;
    for (size_t i = 0; i < sizeof out->bytes; i++) {
        int high = g_ascii_xdigit_value((char)text.data[2 * i]);
        int low = g_ascii_xdigit_value((char)text.data[2 * i + 1]);
        if (high < 0 || low < 0) return false;
        out->bytes[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

static const char *version_name(rap_arena *arena, rap_uuid uuid, uint64_t number) {
    return rap_arena_format(arena, "%s.%012" PRIu64, uuid_text(arena, uuid), number);
}

static const char *version_url(const rap_dataset_folder *folder, rap_arena *arena, rap_uuid uuid,
                               uint64_t number) {
    return rap_url_join(arena, rap_dataset_folder_url(folder, arena, RAP_CATALOG_VERSIONS),
                        version_name(arena, uuid, number));
}

bool rap_dataset_folder_parse_version(const char *file_name, rap_uuid *uuid, uint64_t *number) {
    return parse_uuid(rap_bytes_of_text(file_name), uuid) && file_name[UUID_DIGITS] == '.' &&
           g_ascii_string_to_unsigned(file_name + UUID_DIGITS + 1, 10, 1, INT64_MAX, number, NULL);
}

bool rap_dataset_folder_parse_part(const char *file_name, uint64_t *id) {
    return strlen(file_name) == PART_DIGITS &&
           g_ascii_string_to_unsigned(file_name, 16, 0, UINT64_MAX, id, NULL);
}

static rap_status get_if_there(const rap_dataset_folder *folder, const char *url, uint64_t limit,
                               rap_arena *arena, bool *found, rap_bytes *out) {
    rap_status status = rap_store_get(folder->context, url, limit, arena, out);
    *found = !status;
    if (rap_status_code(status) != RAP_NOT_FOUND) return status;
    rap_status_free(status);
    return RAP_OK;
}

rap_status rap_dataset_folder_read_id(const rap_dataset_folder *folder, bool *found,
                                      rap_uuid *out) {
    RAP_ARENA(scratch);
    const char *url = rap_dataset_folder_url(folder, &scratch, RAP_CATALOG_ID);
    rap_bytes text;
    RAP_TRY(get_if_there(folder, url, SMALL_FILE_LIMIT, &scratch, found, &text));
    if (!*found || parse_uuid(text, out)) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_DATA_LOSS, "%s is damaged", url),
        "it must hold the 32 digits that start the names in " RAP_CATALOG_VERSIONS "/");
}

rap_status rap_dataset_folder_claim_id(const rap_dataset_folder *folder, rap_uuid *out) {
    RAP_ARENA(scratch);
    const char *url = rap_dataset_folder_url(folder, &scratch, RAP_CATALOG_ID);
    rap_random_fill(out->bytes, sizeof out->bytes);
    rap_bytes text =
        rap_bytes_of_text(rap_arena_format(&scratch, "%s\n", uuid_text(&scratch, *out)));
    rap_status status =
        rap_store_put(folder->context, url, text, &(rap_put_options){.if_absent = true});
    if (rap_status_code(status) != RAP_ALREADY_EXISTS) return status;
    rap_status_free(status);
    bool found;
    RAP_TRY(rap_dataset_folder_read_id(folder, &found, out));
    return found ? RAP_OK : rap_fail(RAP_ABORTED, "dataset %s was dropped meanwhile", folder->name);
}

rap_status rap_dataset_folder_read_version(const rap_dataset_folder *folder, rap_uuid uuid,
                                           uint64_t number, rap_arena *arena,
                                           rap_version_state *state, const rap_version **out) {
    RAP_ARENA(scratch);
    const char *url = version_url(folder, &scratch, uuid, number);
    bool found;
    rap_bytes stored;
    RAP_TRY(get_if_there(folder, url, VERSION_LIMIT, &scratch, &found, &stored));
    *state = !found ? RAP_VERSION_ABSENT : stored.size ? RAP_VERSION_PRESENT : RAP_VERSION_EMPTIED;
    if (*state != RAP_VERSION_PRESENT) return RAP_OK;

    const rap_version *version;
    rap_status status = rap_status_prefix(rap_version_parse(stored, &version), "%s", url);
    if (rap_status_code(status) == RAP_DATA_LOSS)
        return rap_status_with_hint(status, "restore the file, or `rap drop %s` and index it again",
                                    folder->name);
    RAP_TRY(status);
    *out = rap_version_hold(arena, version);
    rap_version_release(version);
    if (rap_uuid_equal((*out)->uuid, uuid) && (*out)->number == number &&
        strcmp((*out)->name, folder->name) == 0)
        return RAP_OK;
    return rap_status_with_hint(rap_fail(RAP_DATA_LOSS,
                                         "%s holds version %" PRIu64 " of dataset %s", url,
                                         (*out)->number, (*out)->name),
                                "a dataset's folder and files cannot be renamed");
}

/* A remote put that is sent twice can lose to itself. */
static bool holds_same_bytes(const rap_dataset_folder *folder, const char *url, rap_bytes bytes) {
    RAP_ARENA(scratch);
    rap_bytes stored;
    rap_status status = rap_store_get(folder->context, url, VERSION_LIMIT, &scratch, &stored);
    bool same = !status && rap_bytes_equal(stored, bytes);
    rap_status_free(status);
    return same;
}

rap_status rap_dataset_folder_put_version(const rap_dataset_folder *folder,
                                          const rap_version *version) {
    RAP_ARENA(scratch);
    const char *url = version_url(folder, &scratch, version->uuid, version->number);
    rap_status status =
        rap_store_put(folder->context, url, version->stored, &(rap_put_options){.if_absent = true});
    if (status && (rap_status_code(status) != RAP_ALREADY_EXISTS ||
                   !holds_same_bytes(folder, url, version->stored)))
        return status;
    rap_status_free(status);

    /* The version is committed. Readers look past a hint that is stale or missing. */
    const char *hint = version_name(&scratch, version->uuid, version->number);
    rap_status_free(rap_store_put(folder->context,
                                  rap_dataset_folder_url(folder, &scratch, RAP_CATALOG_HINT),
                                  rap_bytes_of_text(hint), &(rap_put_options){.skip_sync = true}));
    return RAP_OK;
}

rap_status rap_dataset_folder_empty_version(const rap_dataset_folder *folder, rap_uuid uuid,
                                            uint64_t number) {
    RAP_ARENA(scratch);
    return rap_store_put(folder->context, version_url(folder, &scratch, uuid, number),
                         (rap_bytes){0}, NULL);
}

static uint64_t number_in_name(const char *file_name, rap_uuid uuid) {
    rap_uuid named;
    uint64_t number;
    return rap_dataset_folder_parse_version(file_name, &named, &number) &&
                   rap_uuid_equal(named, uuid)
               ? number
               : 0;
}

rap_status rap_dataset_folder_hinted_number(const rap_dataset_folder *folder, rap_uuid uuid,
                                            uint64_t *out) {
    RAP_ARENA(scratch);
    bool found;
    rap_bytes text;
    RAP_TRY(get_if_there(folder, rap_dataset_folder_url(folder, &scratch, RAP_CATALOG_HINT),
                         SMALL_FILE_LIMIT, &scratch, &found, &text));
    *out = found ? number_in_name(rap_arena_text(&scratch, text), uuid) : 0;
    return *out ? RAP_OK : rap_dataset_folder_listed_number(folder, uuid, out);
}

rap_status rap_dataset_folder_listed_number(const rap_dataset_folder *folder, rap_uuid uuid,
                                            uint64_t *out) {
    RAP_ARENA(scratch);
    rap_object_list files = {0};
    RAP_TRY(rap_store_list(folder->context,
                           rap_dataset_folder_url(folder, &scratch, RAP_CATALOG_VERSIONS), NULL,
                           &scratch, &files));
    *out = 0;
    for (size_t i = 0; i < files.count; i++) {
        uint64_t number = number_in_name(files.items[i].path, uuid);
        *out = RAP_MAX(*out, number);
    }
    return RAP_OK;
}
