#include "builder/rewrite/rewrite.h"

#include "builder/discovery/discovery.h"
#include "builder/index/hidden_source.h"
#include "builder/rewrite/metadata/unused_categories.h"
#include "builder/rewrite/move/curve.h"
#include "builder/rewrite/move/folders.h"
#include "builder/rewrite/move/move.h"
#include "builder/rewrite/shrink/shrink.h"
#include "lib/base/log.h"
#include "lib/index/version.h"
#include "lib/store/url.h"
#include "lib/store/vending.h"

static rap_status fail_needs(const char *option, const char *other) {
    return rap_fail(RAP_INVALID_ARGUMENT, "%s needs %s", option, other);
}

static rap_status check_layout(const rap_rewrite_options *options) {
    bool has_frames = options->layout >= RAP_LAYOUT_FRAMES;
    if (options->layout != RAP_LAYOUT_PLAIN && !options->keys.count)
        return rap_fail(RAP_INVALID_ARGUMENT, "--layout %s needs --key",
                        rap_layout_kind_name(options->layout));
    if (options->groups.count && options->layout == RAP_LAYOUT_PLAIN)
        return fail_needs("--group", "--layout page-per-key, frames or interleaved");
    if (options->alignment && !has_frames)
        return fail_needs("--align", "--layout frames or interleaved");
    if (has_frames && options->has_codec && options->codec != RAP_PARQUET_ZSTD &&
        !options->groups.count)
        return rap_fail(RAP_INVALID_ARGUMENT,
                        "--layout %s is made of ZSTD frames: leave out --codec",
                        rap_layout_kind_name(options->layout));
    return RAP_OK;
}

rap_status rap_rewrite_check_options(const rap_rewrite_options *options) {
    if (options->buckets && !options->keys.count) return fail_needs("--buckets", "--key");
    if (options->cogroup && !options->keys.count) return fail_needs("--cogroup", "--key");
    if (options->cluster_by.count == 1 || options->cluster_by.count > RAP_CURVE_MAX_COLUMNS)
        return rap_fail(RAP_INVALID_ARGUMENT, "--cluster-by takes from 2 to %d columns",
                        RAP_CURVE_MAX_COLUMNS);
    if (options->shredded.count &&
        (!options->blobs.count || options->blob_format != RAP_BLOB_VARIANT))
        return fail_needs("--shred", "a --blob whose format is variant");
    if (options->is_seekable && options->has_codec && options->codec != RAP_PARQUET_ZSTD)
        return fail_needs("--seekable", "--codec zstd");
    if (options->level)
        RAP_TRY(rap_parquet_codec_check_level(
            options->has_codec ? options->codec : RAP_PARQUET_ZSTD, options->level));
    for (size_t i = 0; i < options->encodings.count; i++) {
        const char *text = options->encodings.items[i], *equals = strrchr(text, '=');
        rap_encode_choice choice;
        RAP_TRY(rap_status_prefix(rap_encode_choice_parse(equals ? equals + 1 : text, &choice),
                                  "--encoding"));
    }
    return check_layout(options);
}

static bool is_in_a_folder_name(const rap_listing *source, const char *column) {
    for (size_t i = 0; i < source->files.count; i++) {
        const rap_column *constants = source->files.items[i].constants;
        if (constants && rap_field_child(constants->field, column)) return true;
    }
    return false;
}

/* A folder that is kept goes on giving its column, whether or not the files have it too. */
static rap_status check_drops(const rap_rewrite_options *options, const rap_listing *source) {
    bool keeps_folders = source->kind == RAP_LISTING_FILES && !options->partition_by.count;
    for (size_t i = 0; keeps_folders && i < options->drops.count; i++)
        if (is_in_a_folder_name(source, options->drops.items[i]))
            return rap_folders_fail_held("--drop", options->drops.items[i]);
    return RAP_OK;
}

static rap_status check_partition_types(const rap_rewrite_options *options,
                                        const rap_listing *source) {
    for (size_t i = 0; !source->schema && i < options->partition_types.count; i++) {
        const char *name = options->partition_types.items[i].field.name;
        if (!is_in_a_folder_name(source, name))
            return rap_fail(RAP_INVALID_ARGUMENT,
                            "--partition-type: the source has no folders named `%s=`", name);
    }
    return RAP_OK;
}

static rap_status leave_out_hidden(rap_rewrite_options *options, const rap_context *catalog_context,
                                   rap_listing *source, rap_arena *arena) {
    rap_catalog catalog;
    bool has_keys;
    RAP_TRY(rap_catalog_open(arena, options->catalog, &catalog));
    RAP_TRY(rap_listing_delete_hidden(source, options->context, &catalog, catalog_context,
                                      options->without_hidden, arena, &has_keys));
    if (!has_keys) return RAP_OK;
    RAP_TRY(rap_listing_find_unused_categories(source, options->context, arena,
                                               &options->unused_categories));
    if (!options->unused_categories || options->existing != RAP_EXISTING_APPEND) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(
            RAP_FAILED_PRECONDITION,
            "each --append would leave out other ordered categories, so their order would be lost"),
        "pass --sync or --overwrite in place of --append");
}

static rap_status write_files(rap_destination *destination, rap_arena *arena,
                              rap_rewrite_report *report) {
    const rap_rewrite_options *options = rap_destination_options(destination, arena);
    const rap_listing *input = rap_destination_input(destination);
    if (!input->files.count &&
        (!input->schema || options->merges || rap_destination_keeps_files(destination)))
        return rap_destination_claim(destination, (rap_names){0});
    if (options->existing != RAP_EXISTING_SYNC && rap_shrink_applies(options, input))
        return rap_shrink_run(options, input, destination, arena, report);
    return rap_move_run(options, input, destination, arena, report);
}

static rap_status run_pass(const rap_rewrite_options *options, const rap_listing *source,
                           rap_arena *arena, rap_rewrite_report *report) {
    RAP_ARENA(locked);
    rap_destination *destination;
    RAP_TRY(rap_destination_open(options, source, &locked, &destination));
    rap_status status = write_files(destination, arena, report);
    while (rap_status_code(status) == RAP_HAS_MORE_INPUT) {
        rap_status_free(status);
        status = write_files(destination, arena, report);
    }
    report->skipped_files = rap_destination_skipped_files(destination);
    RAP_TRY(rap_destination_close(destination, status));
    return options->merges ? rap_destination_check_holds(destination) : RAP_OK;
}

static rap_status update_and_merge(rap_rewrite_options options, const rap_listing *source,
                                   rap_arena *arena, rap_rewrite_report *report) {
    RAP_TRY(run_pass(&options, source, arena, report));
    options.rebuilds = false;
    options.merges = true;
    rap_rewrite_report merged = {0};
    RAP_TRY(run_pass(&options, source, arena, &merged));
    report->merged_files = merged.before.files;
    report->merged_bytes = merged.after.bytes;
    return RAP_OK;
}

static rap_status run_sync(rap_rewrite_options options, const rap_listing *source, rap_arena *arena,
                           rap_rewrite_report *report) {
    rap_status status = update_and_merge(options, source, arena, report);
    if (rap_status_code(status) != RAP_NEEDS_REBUILD || options.rebuilds) return status;
    RAP_LOG(RAP_LOG_WARNING, NULL, "writing every row again",
            RAP_LOG_TEXT("reason", rap_status_message(status)));
    rap_status_free(status);
    options.rebuilds = true;
    return update_and_merge(options, source, arena, report);
}

rap_status rap_rewrite_recall(const rap_context *context, const char *destination, rap_arena *arena,
                              rap_names *arguments, const char **wait_for) {
    const char *url;
    RAP_TRY(rap_url_parse(arena, destination, &url));
    rap_manifest manifest = {0};
    rap_status status = rap_manifest_read(context, url, arena, &manifest);
    if (status && rap_status_code(status) != RAP_NOT_FOUND) return status;
    rap_status_free(status);
    *arguments = manifest.can_sync ? manifest.arguments : (rap_names){0};
    *wait_for = manifest.is_synced ? manifest.wait_for : RAP_DEFAULT_WAIT_FOR;
    return RAP_OK;
}

rap_status rap_rewrite_run(const rap_rewrite_options *options, rap_arena *arena,
                           rap_rewrite_report *report) {
    *report = (rap_rewrite_report){0};
    rap_listing *source = RAP_NEW(arena, rap_listing, 1);
    rap_listing_options listing = {
        .excludes = options->excludes.items,
        .exclude_count = options->excludes.count,
        .not_a_table = options->not_a_table,
        .partition_types = options->partition_types,
        .marker = options->wait_for && *options->wait_for ? options->wait_for : NULL};
    RAP_TRY(rap_listing_open(options->context, options->source, &listing, arena, source));
    if (source->files.count == 0 && !source->schema)
        return rap_status_with_hint(
            rap_fail(RAP_NOT_FOUND, "%s has no data files", rap_url_display(arena, source->source)),
            "empty files, and names that start with `.` or `_`, are not data");
    rap_rewrite_options *own = rap_arena_duplicate(arena, options, sizeof *options);
    own->context = rap_vending_context(options->context, source->source, source->root, arena);
    if (options->without_hidden)
        RAP_TRY(rap_status_prefix(leave_out_hidden(own, options->context, source, arena),
                                  "--without-hidden"));
    options = own;
    RAP_TRY(check_drops(options, source));
    RAP_TRY(check_partition_types(options, source));
    return options->existing == RAP_EXISTING_SYNC ? run_sync(*options, source, arena, report)
                                                  : run_pass(options, source, arena, report);
}
