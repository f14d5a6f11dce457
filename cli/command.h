/* How a command is declared. One table per command drives parsing, RAP_* variables, --help, the man
 * page, shell completions and docs/commands.md.
 *
 * Each cli/commands/NAME.c exports `const rap_command rap_command_NAME`:
 *
 *     static const rap_option options[] = {
 *         {"limit", RAP_OPTION_NUMBER, .value = "N", .help = "Print at most N rows", .minimum = 1},
 *         {"memory", RAP_OPTION_SIZE, .help = "Spill to disk past this", .fallback = "1GB"},
 *         {0},
 *     };
 *     const rap_command rap_command_cat = {
 *         .name = "cat",
 *         .group = RAP_GROUP_FILES,
 *         .summary = "Print a Parquet file",
 *         .operands = "FILE",
 *         .options = {options, rap_catalog_options},
 *         .examples = {{"Print the first ten rows", "rap cat part-0.parquet --limit 10"}},
 *         .run = run,
 *     };
 */
#pragma once

#include "lib/base/arena.h"

/* The code of an error in how the program was called. It ends the program with status 2. */
#define RAP_USAGE ((rap_code)64)

typedef enum {
    RAP_OPTION_FLAG,     /* Takes no value. */
    RAP_OPTION_TEXT,     /* May be given once. */
    RAP_OPTION_TEXTS,    /* May be repeated. In a variable, white space separates the values. */
    RAP_OPTION_CHOICE,   /* One of `choices`, in any letter case. */
    RAP_OPTION_NUMBER,   /* A whole number from `minimum` to `maximum`. */
    RAP_OPTION_SIZE,     /* "64KB", from `minimum` to `maximum` bytes. */
    RAP_OPTION_DURATION, /* "30s", from `minimum` to `maximum` nanoseconds. */
    RAP_OPTION_PART,     /* "I/N" with I below N, and N at most `maximum`. */
} rap_option_type;

typedef struct {
    const char *name; /* Without the dashes. NULL ends a table. */
    rap_option_type type;
    const char *value;    /* The value's name in help, if the type's own will not do. */
    const char *help;     /* One sentence with no full stop. The default is added for you. */
    const char *fallback; /* The default, as a user would type it, or NULL. */
    const char *choices;  /* Such as "table|jsonl|arrow". */
    uint64_t minimum;
    uint64_t maximum; /* 0 for INT64_MAX. */
    bool required;
    bool variable; /* RAP_<NAME> gives the value when the flag is absent. */
} rap_option;

/* The headings of `rap --help`. */
typedef enum {
    RAP_GROUP_LOOKUPS,
    RAP_GROUP_DATASETS,
    RAP_GROUP_FILES,
    RAP_GROUP_SERVERS, /* Every option of these has a variable, and they log. */
    RAP_GROUP_TOOLS,
} rap_command_group;

typedef struct rap_arguments rap_arguments;

typedef struct {
    const char *name;
    rap_command_group group;
    const char *summary;     /* One line with no full stop. */
    const char *description; /* Paragraphs split by "\n\n", or NULL. They are wrapped for you. */

    /* Such as "DATASET [SOURCE]" or "DATASET [KEY...]", or NULL. Their number is checked by it. */
    const char *operands;

    /* Tables of options. Where two have one name, the earlier table's counts. */
    const rap_option *options[8];

    struct {
        const char *purpose;
        const char *line;
    } examples[8];

    /* A returned error is printed with its hint. Standard output is flushed and checked after. */
    rap_status (*run)(const rap_arguments *arguments, rap_arena *arena);
} rap_command;

/* --catalog URL, which defaults to $RAP_CATALOG and then to .rap. */
extern const rap_option rap_catalog_options[];

typedef struct {
    const char *const *items;
    size_t count;
} rap_texts;

typedef struct {
    uint32_t index;
    uint32_t count;
} rap_share;

rap_texts rap_arguments_operands(const rap_arguments *arguments);

/* NULL past the last. */
const char *rap_arguments_operand(const rap_arguments *arguments, size_t index);

/* Whether the command has such an option. All below abort on one that it does not have. */
bool rap_arguments_accepts(const rap_arguments *arguments, const char *name);

/* Whether the user gave the option, by flag or by variable; and by flag alone. */
bool rap_arguments_has(const rap_arguments *arguments, const char *name);
bool rap_arguments_typed(const rap_arguments *arguments, const char *name);

/* Values were checked when parsed. With no value and no default they are false, NULL or zero. */
bool rap_arguments_flag(const rap_arguments *arguments, const char *name);
const char *rap_arguments_text(const rap_arguments *arguments, const char *name);
rap_texts rap_arguments_texts(const rap_arguments *arguments, const char *name);
rap_share rap_arguments_part(const rap_arguments *arguments, const char *name);

/* A number, a size in bytes, a duration in nanoseconds, or a choice's place in `choices`. */
int64_t rap_arguments_number(const rap_arguments *arguments, const char *name);

/* All of an option's values split at commas, with the spaces around each item removed. */
rap_texts rap_arguments_list(const rap_arguments *arguments, const char *name);
