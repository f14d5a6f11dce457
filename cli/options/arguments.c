#include "cli/options/arguments.h"

#include "cli/options/table.h"
#include "cli/options/values.h"
#include "lib/base/text.h"

#include <getopt.h>
#include <stdio.h>

typedef RAP_VECTOR(const char *) text_list;

typedef struct {
    const rap_option *option;
    enum { FROM_NOWHERE, FROM_VARIABLE, FROM_FLAG } origin;
    text_list texts;
    rap_option_value value;
} setting;

struct rap_arguments {
    const rap_command *command;
    rap_arena *arena;
    setting *settings;
    size_t setting_count;
    text_list operands;
    bool wants_help;
};

/* What getopt_long returns for an operand, and for the first of our options. */
enum { OPERAND = 1, FIRST_OPTION = 256 };

/* A dash and a digit start a negative number, which is an operand. Declaring each digit as a short
 * option with an optional value makes getopt_long hand over the whole word. */
static const char short_options[] = "-:h0::1::2::3::4::5::6::7::8::9::.::";

static setting *find_setting(const rap_arguments *arguments, const char *name) {
    for (size_t i = 0; i < arguments->setting_count; i++)
        if (strcmp(arguments->settings[i].option->name, name) == 0) return &arguments->settings[i];
    return NULL;
}

static rap_status add_text(rap_arguments *arguments, setting *target, const char *text) {
    *RAP_PUSH(arguments->arena, &target->texts) = text;
    return rap_option_parse(target->option, text, &target->value);
}

/* "--name=value" without its value, which may be a secret. */
static const char *flag_of(const rap_arguments *arguments, const char *word) {
    return rap_arena_text(arguments->arena, rap_bytes_of(word, strcspn(word, "=")));
}

static rap_status fail_unknown(const rap_arguments *arguments, const char *flag) {
    const char **names = RAP_NEW(arguments->arena, const char *, arguments->setting_count);
    for (size_t i = 0; i < arguments->setting_count; i++)
        names[i] = rap_arena_format(arguments->arena, "--%s", arguments->settings[i].option->name);
    rap_status unknown =
        rap_fail(RAP_USAGE, "`rap %s` has no option %s", arguments->command->name, flag);
    if (flag[1] != '-')
        return rap_status_with_hint(unknown, "options start with two dashes; put `--` before an "
                                             "operand that starts with a dash");
    if (!rap_text_nearest(flag, names, arguments->setting_count)) return unknown;
    return rap_text_suggest(unknown, flag, "options", names, arguments->setting_count);
}

/* getopt_long accepts a shortened name, which a later option could make ambiguous. We do not. */
static rap_status take_flag(rap_arguments *arguments, const char *word, int found) {
    const char *flag = flag_of(arguments, word);
    setting *target = flag[1] == '-' ? find_setting(arguments, flag + 2) : NULL;
    if (!target) return fail_unknown(arguments, flag);
    const rap_option *option = target->option;
    if (found == ':')
        return rap_fail(RAP_USAGE, "%s needs a value: %s", flag, rap_option_value_name(option));
    if (found == '?') return rap_fail(RAP_USAGE, "%s takes no value", flag);
    if (target->origin == FROM_FLAG && option->type != RAP_OPTION_TEXTS &&
        option->type != RAP_OPTION_FLAG)
        return rap_fail(RAP_USAGE, "%s was given more than once", flag);
    target->origin = FROM_FLAG;
    const char *text = option->type == RAP_OPTION_FLAG ? "true" : optarg;
    return rap_status_prefix(add_text(arguments, target, text), "%s", flag);
}

static struct option *long_options(const rap_arguments *arguments) {
    struct option *table = RAP_NEW(arguments->arena, struct option, arguments->setting_count + 2);
    table[0] = (struct option){"help", no_argument, NULL, 'h'};
    for (size_t i = 0; i < arguments->setting_count; i++) {
        const rap_option *option = arguments->settings[i].option;
        int value = option->type == RAP_OPTION_FLAG ? no_argument : required_argument;
        table[i + 1] = (struct option){option->name, value, NULL, FIRST_OPTION + (int)i};
    }
    return table;
}

static rap_status read_words(rap_arguments *arguments, int argc, char **argv) {
    const struct option *table = long_options(arguments);
    optind = 0;
    for (;;) {
        const char *word = argv[RAP_MAX(optind, 1)];
        int found = getopt_long(argc, argv, short_options, table, NULL);
        if (found == -1) break;
        if (found == 'h' && (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0)) {
            arguments->wants_help = true;
            return RAP_OK;
        }
        if (found == OPERAND || found == '.' || (found >= '0' && found <= '9'))
            *RAP_PUSH(arguments->arena, &arguments->operands) = word;
        else
            RAP_TRY(take_flag(arguments, word, found));
    }
    for (int i = optind; i < argc; i++) *RAP_PUSH(arguments->arena, &arguments->operands) = argv[i];
    return RAP_OK;
}

static rap_status take_variable(rap_arguments *arguments, setting *target, const char *text) {
    target->origin = FROM_VARIABLE;
    if (target->option->type != RAP_OPTION_TEXTS) return add_text(arguments, target, text);
    rap_texts items = rap_texts_split(text, " \t\r\n", arguments->arena);
    for (size_t i = 0; i < items.count; i++) RAP_TRY(add_text(arguments, target, items.items[i]));
    if (items.count == 0) target->origin = FROM_NOWHERE;
    return RAP_OK;
}

static rap_status complete_setting(rap_arguments *arguments, setting *target) {
    if (target->origin == FROM_FLAG) return RAP_OK;
    const rap_option *option = target->option;
    const char *variable = rap_option_variable(arguments->command, option, arguments->arena);
    const char *text = variable ? getenv(variable) : NULL;
    if (text && *text)
        RAP_TRY(rap_status_prefix(take_variable(arguments, target, text), "%s", variable));
    if (target->origin == FROM_VARIABLE) return RAP_OK;
    if (option->required)
        return rap_fail(RAP_USAGE, "--%s %s is required", option->name,
                        rap_option_value_name(option));
    return option->fallback ? add_text(arguments, target, option->fallback) : RAP_OK;
}

static rap_status check_operands(const rap_arguments *arguments) {
    const char *usage = arguments->command->operands ? arguments->command->operands : "";
    rap_texts names = rap_texts_split(usage, " ", arguments->arena);
    size_t given = arguments->operands.count;
    if (given < names.count && names.items[given][0] != '[')
        return rap_fail(RAP_USAGE, "%.*s is missing", (int)strcspn(names.items[given], "."),
                        names.items[given]);
    if (given > names.count && !strstr(usage, "..."))
        return rap_fail(RAP_USAGE, "unexpected operand `%s`",
                        arguments->operands.items[names.count]);
    return RAP_OK;
}

rap_status rap_arguments_parse(const rap_command *command, int argc, char **argv, rap_arena *arena,
                               rap_arguments **out) {
    rap_option_list options = rap_command_options(command, arena);
    rap_arguments *arguments = RAP_NEW(arena, rap_arguments, 1);
    *arguments = (rap_arguments){.command = command,
                                 .arena = arena,
                                 .settings = RAP_NEW(arena, setting, options.count),
                                 .setting_count = options.count};
    for (size_t i = 0; i < options.count; i++) arguments->settings[i].option = options.items[i];

    *out = NULL;
    RAP_TRY(read_words(arguments, argc, argv));
    if (arguments->wants_help) return RAP_OK;
    RAP_TRY(check_operands(arguments));
    for (size_t i = 0; i < options.count; i++)
        RAP_TRY(complete_setting(arguments, &arguments->settings[i]));
    *out = arguments;
    return RAP_OK;
}

static const setting *declared(const rap_arguments *arguments, const char *name) {
    const setting *found = find_setting(arguments, name);
    if (found) return found;
    fprintf(stderr, "rap %s does not declare --%s\n", arguments->command->name, name);
    abort();
}

rap_texts rap_arguments_operands(const rap_arguments *arguments) {
    return (rap_texts){arguments->operands.items, arguments->operands.count};
}

const char *rap_arguments_operand(const rap_arguments *arguments, size_t index) {
    return index < arguments->operands.count ? arguments->operands.items[index] : NULL;
}

bool rap_arguments_accepts(const rap_arguments *arguments, const char *name) {
    return find_setting(arguments, name) != NULL;
}

bool rap_arguments_has(const rap_arguments *arguments, const char *name) {
    return declared(arguments, name)->origin != FROM_NOWHERE;
}

bool rap_arguments_typed(const rap_arguments *arguments, const char *name) {
    return declared(arguments, name)->origin == FROM_FLAG;
}

bool rap_arguments_flag(const rap_arguments *arguments, const char *name) {
    return declared(arguments, name)->value.number != 0;
}

const char *rap_arguments_text(const rap_arguments *arguments, const char *name) {
    const setting *found = declared(arguments, name);
    if (found->texts.count == 0) return NULL;
    if (found->option->type != RAP_OPTION_CHOICE) return found->texts.items[0];
    return rap_texts_split(found->option->choices, "|", arguments->arena)
        .items[found->value.number];
}

rap_texts rap_arguments_texts(const rap_arguments *arguments, const char *name) {
    const setting *found = declared(arguments, name);
    return (rap_texts){found->texts.items, found->texts.count};
}

rap_share rap_arguments_part(const rap_arguments *arguments, const char *name) {
    return declared(arguments, name)->value.part;
}

int64_t rap_arguments_number(const rap_arguments *arguments, const char *name) {
    return declared(arguments, name)->value.number;
}

rap_texts rap_arguments_list(const rap_arguments *arguments, const char *name) {
    rap_texts values = rap_arguments_texts(arguments, name);
    text_list all = {0};
    for (size_t i = 0; i < values.count; i++) {
        rap_texts items = rap_texts_split(values.items[i], ",", arguments->arena);
        for (size_t j = 0; j < items.count; j++) *RAP_PUSH(arguments->arena, &all) = items.items[j];
    }
    return (rap_texts){all.items, all.count};
}
