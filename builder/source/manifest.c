#include "builder/source/manifest.h"

#include "lib/base/proto.h"
#include "lib/store/url.h"
#include "rap/v1/rewrite.pb-c.h"

const char *rap_manifest_folder_of(rap_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return rap_arena_text(arena, rap_bytes_of(path, slash ? (size_t)(slash + 1 - path) : 0));
}

GHashTable *rap_manifest_index_files(const rap_manifest *manifest) {
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < manifest->batches.count; i++) {
        rap_manifest_batch *batch = &manifest->batches.items[i];
        for (size_t j = 0; j < batch->files.count; j++)
            g_hash_table_insert(index, (void *)batch->files.items[j].path, batch);
    }
    return index;
}

/* ---- Reading ---- */

static const char *text_of(rap_arena *arena, ProtobufCBinaryData field) {
    return rap_arena_text(arena, rap_proto_bytes(field));
}

static bool stays_inside(rap_arena *arena, const char *path) {
    const char *parts = rap_arena_format(arena, "/%s/", path);
    return !strstr(parts, "//") && !strstr(parts, "/../") && !strstr(parts, "/./");
}

static bool decode_batch(const Rap__V1__RewriteBatch *stored, size_t source_count, rap_arena *arena,
                         rap_manifest_batch *out) {
    *out = (rap_manifest_batch){.merges = stored->merges, .generation = stored->generation};
    for (size_t i = 0; i < stored->n_key_hashes; i++)
        *RAP_PUSH(arena, &out->key_hashes) = stored->key_hashes[i];
    RAP_ARENA(scratch);
    for (size_t i = 0; i < stored->n_files; i++) {
        const char *path = text_of(arena, stored->files[i]->path);
        if (!stays_inside(&scratch, path)) return false;
        *RAP_PUSH(arena, &out->files) = (rap_manifest_file){path, stored->files[i]->size};
    }
    for (size_t i = 0; i < stored->n_sources; i++) {
        if (stored->sources[i] >= source_count) return false;
        *RAP_PUSH(arena, &out->sources) = stored->sources[i];
    }
    return out->files.count > 0;
}

static rap_manifest decode_head(const Rap__V1__RewriteManifest *stored, rap_arena *arena) {
    const char **arguments = RAP_NEW(arena, const char *, stored->n_arguments);
    for (size_t i = 0; i < stored->n_arguments; i++)
        arguments[i] = text_of(arena, stored->arguments[i]);
    return (rap_manifest){
        .generation = stored->generation,
        .can_sync = stored->can_sync,
        .is_synced = stored->is_synced,
        .wait_for = text_of(arena, stored->wait_for),
        .arguments = {arguments, stored->n_arguments},
        .schema = rap_arena_copy(arena, rap_proto_bytes(stored->schema)),
        .stored_schema = rap_arena_copy(arena, rap_proto_bytes(stored->stored_schema)),
        .source_state = rap_arena_copy(arena, rap_proto_bytes(stored->source_state))};
}

rap_status rap_manifest_decode(rap_bytes bytes, rap_arena *arena, rap_manifest *out) {
    RAP_ARENA(scratch);
    const Rap__V1__RewriteManifest *stored =
        rap_proto_unpack(&scratch, &rap__v1__rewrite_manifest__descriptor, bytes);
    bool is_sound = stored && stored->generation > 0;
    *out = is_sound ? decode_head(stored, arena) : (rap_manifest){0};
    for (size_t i = 0; is_sound && i < stored->n_sources; i++) {
        const Rap__V1__RewriteSource *source = stored->sources[i];
        *RAP_PUSH(arena, &out->sources) = (rap_manifest_source){text_of(arena, source->url),
                                                                text_of(arena, source->root),
                                                                source->size,
                                                                text_of(arena, source->identity),
                                                                source->table_digest,
                                                                source->content_digest,
                                                                text_of(arena, source->folder),
                                                                source->form};
    }
    for (size_t i = 0; is_sound && i < stored->n_meanings; i++)
        *RAP_PUSH(arena, &out->meanings) = stored->meanings[i];
    for (size_t i = 0; is_sound && i < stored->n_batches; i++)
        is_sound = decode_batch(stored->batches[i], stored->n_sources, arena,
                                RAP_PUSH(arena, &out->batches));
    return is_sound ? RAP_OK : rap_fail(RAP_DATA_LOSS, "the manifest is corrupt");
}

rap_status rap_manifest_read(const rap_context *context, const char *folder, rap_arena *arena,
                             rap_manifest *out) {
    RAP_ARENA(scratch);
    const char *url = rap_url_join(&scratch, folder, RAP_MANIFEST_NAME);
    rap_bytes bytes;
    RAP_TRY(rap_store_get(context, url, RAP_MANIFEST_MAX_SIZE, &scratch, &bytes));
    return rap_status_with_hint(
        rap_status_prefix(rap_manifest_decode(bytes, arena, out), "%s", url),
        "run the rewrite again into an empty folder");
}

/* ---- Writing ---- */

static Rap__V1__RewriteSource *encode_source(const rap_manifest_source *source, rap_arena *arena) {
    Rap__V1__RewriteSource *out = rap_proto_new(arena, &rap__v1__rewrite_source__descriptor);
    out->url = rap_proto_of_text(source->url);
    out->root = rap_proto_of_text(source->root);
    out->size = source->size;
    out->identity = rap_proto_of_text(source->identity);
    out->table_digest = source->table_digest;
    out->content_digest = source->content_digest;
    out->folder = rap_proto_of_text(source->folder);
    out->form = source->form;
    return out;
}

static Rap__V1__RewriteBatch *encode_batch(const rap_manifest_batch *batch, rap_arena *arena) {
    Rap__V1__RewriteBatch *out = rap_proto_new(arena, &rap__v1__rewrite_batch__descriptor);
    out->n_files = batch->files.count;
    out->files = RAP_NEW(arena, Rap__V1__RewriteFile *, out->n_files);
    for (size_t i = 0; i < out->n_files; i++) {
        out->files[i] = rap_proto_new(arena, &rap__v1__rewrite_file__descriptor);
        out->files[i]->path = rap_proto_of_text(batch->files.items[i].path);
        out->files[i]->size = batch->files.items[i].size;
    }
    out->n_sources = batch->sources.count;
    out->sources = batch->sources.items;
    out->generation = batch->generation;
    out->merges = batch->merges;
    out->n_key_hashes = batch->key_hashes.count;
    out->key_hashes = batch->key_hashes.items;
    return out;
}

rap_status rap_manifest_write(const rap_context *context, const char *folder,
                              const rap_manifest *manifest) {
    RAP_ARENA(arena);
    Rap__V1__RewriteManifest *out = rap_proto_new(&arena, &rap__v1__rewrite_manifest__descriptor);
    out->generation = manifest->generation;
    out->can_sync = manifest->can_sync;
    out->is_synced = manifest->is_synced;
    out->n_arguments = manifest->arguments.count;
    out->arguments = RAP_NEW(&arena, ProtobufCBinaryData, out->n_arguments);
    for (size_t i = 0; i < out->n_arguments; i++)
        out->arguments[i] = rap_proto_of_text(manifest->arguments.items[i]);
    out->schema = rap_proto_of_bytes(manifest->schema);
    out->stored_schema = rap_proto_of_bytes(manifest->stored_schema);
    out->source_state = rap_proto_of_bytes(manifest->source_state);
    out->wait_for = rap_proto_of_text(manifest->wait_for);
    out->n_meanings = manifest->meanings.count;
    out->meanings = manifest->meanings.items;
    out->n_sources = manifest->sources.count;
    out->sources = RAP_NEW(&arena, Rap__V1__RewriteSource *, out->n_sources);
    for (size_t i = 0; i < out->n_sources; i++)
        out->sources[i] = encode_source(&manifest->sources.items[i], &arena);
    out->n_batches = manifest->batches.count;
    out->batches = RAP_NEW(&arena, Rap__V1__RewriteBatch *, out->n_batches);
    for (size_t i = 0; i < out->n_batches; i++)
        out->batches[i] = encode_batch(&manifest->batches.items[i], &arena);
    return rap_store_put(context, rap_url_join(&arena, folder, RAP_MANIFEST_NAME),
                         rap_proto_pack(&arena, out), NULL);
}
