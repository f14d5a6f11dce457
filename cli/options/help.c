#include "cli/options/help.h"

enum { WIDTH = 80, OPTION_COLUMN = 28, COMMAND_COLUMN = 15 };

const char rap_help_conventions[] =
    "Output is a table on a terminal and JSON Lines otherwise. Progress and messages go to "
    "standard error. `--` ends the options. Sizes read like `64KB` or `1.5GB`, in powers of 1024, "
    "and times like `250ms`, `30s` or `24h`. In a list, put double quotes around a name that holds "
    "a comma or ends in a space.\n\n"
    "A flag wins over its variable. In the variable of an option that may be repeated, white space "
    "separates the values. `RAP_TOKEN` holds the bearer token for a server.\n\n"
    "The exit status is 0 when done (a key with no rows included), 1 on failure, and 2 on wrong "
    "usage.";

const char *rap_help_option_usage(const rap_option *option, rap_arena *arena) {
    const char *value = rap_option_value_name(option);
    return rap_arena_format(arena, "--%s%s%s", option->name, value ? " " : "", value ? value : "");
}

const char *rap_help_usage(const rap_command *command, rap_arena *arena) {
    RAP_BUFFER(usage);
    rap_buffer_format(&usage, "rap %s", command->name);
    if (command->operands) rap_buffer_format(&usage, " %s", command->operands);
    rap_option_list options = rap_command_options(command, arena);
    for (size_t i = 0; i < options.count; i++)
        if (options.items[i]->required)
            rap_buffer_format(&usage, " %s", rap_help_option_usage(options.items[i], arena));
    if (options.count) rap_buffer_put_text(&usage, " [OPTIONS]");
    return rap_arena_text(arena, rap_buffer_bytes(&usage));
}

const char *rap_help_option_text(const rap_option *option, rap_arena *arena) {
    const char *text = option->help;
    if (option->type == RAP_OPTION_CHOICE && option->value)
        text = rap_arena_format(arena, "%s (%s)", text, option->choices);
    if (option->type == RAP_OPTION_TEXTS) text = rap_arena_format(arena, "%s (repeatable)", text);
    if (option->fallback) text = rap_arena_format(arena, "%s (default %s)", text, option->fallback);
    return text;
}

/* Fills lines from `indent`, where the output stands, and keeps the text's own line breaks. */
static void put_wrapped(rap_buffer *out, const char *text, int indent) {
    int column = indent;
    while (*text) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > WIDTH) {
            rap_buffer_format(out, "\n%*s", indent, "");
            column = indent;
        }
        int gap = column > indent;
        rap_buffer_format(out, "%*s%.*s", gap, "", length, text);
        column += gap + length;
        text += length;
        if (*text == '\n') {
            rap_buffer_format(out, "\n%*s", indent, "");
            column = indent;
        }
        if (*text) text++;
    }
    rap_buffer_put_u8(out, '\n');
}

static void put_item(rap_buffer *out, const char *term, const char *text, int column) {
    if ((int)strlen(term) + 4 > column)
        rap_buffer_format(out, "  %s\n%*s", term, column, "");
    else
        rap_buffer_format(out, "  %-*s", column - 2, term);
    put_wrapped(out, text, column);
}

void rap_help_write_overview(rap_buffer *out) {
    RAP_ARENA(scratch);
    rap_buffer_put_text(out, "rap: " RAP_TAGLINE "\n\nUsage: rap COMMAND [OPTIONS]\n");
    rap_command_list commands = rap_commands(&scratch);
    for (size_t i = 0; i < commands.count; i++) {
        const rap_command *command = commands.items[i];
        if (i == 0 || command->group != commands.items[i - 1]->group)
            rap_buffer_format(out, "\n%s:\n", rap_command_group_title(command->group));
        put_item(out, command->name, command->summary, COMMAND_COLUMN);
    }
    rap_buffer_put_text(out, "\nTo start:\n"
                             "  rap index plays ./lake/plays --key user_id\n"
                             "  rap get plays USER\n\n"
                             "`rap COMMAND --help` gives a command's options and examples.\n");
}

static void put_options(const rap_command *command, rap_buffer *out, rap_arena *arena) {
    rap_buffer_put_text(out, "\nOptions:\n");
    rap_option_list options = rap_command_options(command, arena);
    for (size_t i = 0; i < options.count; i++) {
        const char *text = rap_help_option_text(options.items[i], arena);
        const char *variable = rap_option_variable(command, options.items[i], arena);
        if (variable) text = rap_arena_format(arena, "%s [$%s]", text, variable);
        put_item(out, rap_help_option_usage(options.items[i], arena), text, OPTION_COLUMN);
    }
    put_item(out, "-h, --help", "Print this help", OPTION_COLUMN);
}

void rap_help_write_command(const rap_command *command, rap_buffer *out) {
    RAP_ARENA(scratch);
    rap_buffer_format(out, "%s.\n\nUsage: %s\n", command->summary,
                      rap_help_usage(command, &scratch));
    if (command->description) {
        rap_buffer_put_u8(out, '\n');
        put_wrapped(out, command->description, 0);
    }
    put_options(command, out, &scratch);
    for (size_t i = 0; i < RAP_COUNT(command->examples) && command->examples[i].line; i++)
        rap_buffer_format(out, "\n%s  # %s\n  %s\n", i == 0 ? "Examples:\n" : "",
                          command->examples[i].purpose, command->examples[i].line);
}
