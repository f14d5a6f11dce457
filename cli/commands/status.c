#include "cli/connection.h"
#include "cli/status/dataset.h"
#include "lib/rows/printer.h"

typedef struct {
    const rap_arguments *arguments;
    rap_catalog catalog;
} status_request;

static rap_status describe(const status_request *self, const char *name, bool in_full,
                           json_object *report) {
    RAP_ARENA(arena);
    const rap_version *latest;
    RAP_TRY(rap_catalog_latest(&self->catalog, NULL, name, &arena, &latest));
    rap_report_describe(report, latest);
    if (rap_arguments_flag(self->arguments, "compare"))
        RAP_TRY(rap_report_compare_source(report, &self->catalog, name));
    uint64_t most = (uint64_t)rap_arguments_number(self->arguments, "versions");
    return in_full ? rap_report_add_history(report, &self->catalog, latest, most) : RAP_OK;
}

/* One dataset's failure does not hide the others: it is shown in its row, and fails the command. */
static rap_status show_all(const status_request *self, rap_format format, rap_arena *arena) {
    static const char *const fields[] = {
        "dataset",     "version", "age_seconds",  "paused",          "files",  "rows",
        "index_bytes", "key",     "files_to_add", "files_to_remove", "source", "problem"};
    rap_names names;
    RAP_TRY(rap_catalog_list(&self->catalog, NULL, arena, &names));
    if (!names.count) fputs("there are no datasets; `rap index` makes one\n", stderr);
    json_object *rows = rap_report_add_list(rap_document_new(arena), "datasets");
    rap_status first = RAP_OK;
    for (size_t i = 0; i < names.count; i++) {
        json_object *row = rap_report_add_row(rows);
        rap_report_set_text(row, "dataset", names.items[i]);
        rap_status status = describe(self, names.items[i], false, row);
        if (status) rap_report_set_text(row, "problem", rap_status_message(status));
        first = rap_status_first(first, status);
        if (format == RAP_FORMAT_JSONL) rap_report_print_json(row);
    }
    if (format == RAP_FORMAT_TABLE && names.count)
        rap_report_print_table(rows, (rap_names){fields, RAP_COUNT(fields)});
    return first;
}

static rap_status run(const rap_arguments *arguments, rap_arena *arena) {
    rap_format format;
    status_request self = {.arguments = arguments};
    RAP_TRY(rap_format_parse(rap_arguments_text(arguments, "format"), stdout, &format));
    RAP_TRY(rap_catalog_open(arena, rap_arguments_text(arguments, "catalog"), &self.catalog));
    const char *name = rap_arguments_operand(arguments, 0);
    if (!name) return show_all(&self, format, arena);
    json_object *report = rap_document_new(arena);
    RAP_TRY(describe(&self, name, true, report));
    (format == RAP_FORMAT_JSONL ? rap_report_print_json : rap_report_print_text)(report);
    return RAP_OK;
}

static const rap_option options[] = {
    {"versions", RAP_OPTION_NUMBER, .value = "N", .fallback = "10", .maximum = 1000000,
     .help = "List at most N of the dataset's retained versions"},
    {"compare", RAP_OPTION_FLAG,
     .help = "List the source too, and count the files that a refresh would add and remove"},
    {"format", RAP_OPTION_CHOICE, .choices = "table|jsonl",
     .help = "How to print: a table on a terminal, and JSON Lines elsewhere, unless given"},
    {0},
};

const rap_command rap_command_status = {
    .name = "status",
    .group = RAP_GROUP_DATASETS,
    .summary = "Show the datasets, or one dataset's options, versions and replicas",
    .description = "For a Delta or Iceberg table it shows each version's snapshot.",
    .operands = "[DATASET]",
    .options = {options, rap_catalog_options},
    .examples = {{"List the datasets", "rap status"},
                 {"Show one, and how far it is behind its source", "rap status plays --compare"}},
    .run = run,
};
