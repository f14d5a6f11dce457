/* Completion scripts for bash, zsh and fish. */
#include "cli/options/help.h"

#include <glib.h>

static const char *choice_words(const rap_option *option, rap_arena *arena) {
    return g_strdelimit(rap_arena_text(arena, rap_bytes_of_text(option->choices)), "|", ' ');
}

/* One word for a POSIX shell, after a backslash is put before each of `special`. */
static void put_quoted(rap_buffer *out, const char *text, const char *special) {
    RAP_BUFFER(escaped);
    for (const char *at = text; *at; at++) {
        if (strchr(special, *at)) rap_buffer_put_u8(&escaped, '\\');
        rap_buffer_put_u8(&escaped, (uint8_t)*at);
    }
    g_autofree char *quoted = g_shell_quote(rap_buffer_text(&escaped));
    rap_buffer_put_text(out, quoted);
}

static void put_bash_command(const rap_command *command, rap_buffer *out, rap_arena *arena) {
    rap_option_list options = rap_command_options(command, arena);
    rap_buffer_format(out, "    %s)\n        flags='--help", command->name);
    for (size_t i = 0; i < options.count; i++)
        rap_buffer_format(out, " --%s", options.items[i]->name);
    rap_buffer_put_text(out, "'\n");
    for (size_t i = 0; i < options.count; i++)
        if (options.items[i]->type == RAP_OPTION_CHOICE)
            rap_buffer_format(out, "        [[ $3 == --%s ]] && words='%s'\n",
                              options.items[i]->name, choice_words(options.items[i], arena));
    rap_buffer_put_text(out, "        ;;\n");
}

void rap_help_write_bash(rap_buffer *out) {
    RAP_ARENA(scratch);
    rap_command_list commands = rap_commands(&scratch);
    rap_buffer_put_text(out, "_rap() {\n    local flags='--help --version' words=''\n"
                             "    case ${COMP_WORDS[1]} in\n");
    for (size_t i = 0; i < commands.count; i++) put_bash_command(commands.items[i], out, &scratch);
    rap_buffer_put_text(out, "    esac\n    [[ $COMP_CWORD == 1 || $3 == help ]] && words='");
    for (size_t i = 0; i < commands.count; i++)
        rap_buffer_format(out, "%s%s", i ? " " : "", commands.items[i]->name);
    rap_buffer_put_text(out, "'\n    [[ $2 == -* ]] && words=$flags\n"
                             "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
                             "}\ncomplete -o default -F _rap rap\n");
}

static void put_zsh_option(const rap_option *option, rap_buffer *out, rap_arena *arena) {
    rap_buffer_format(out, " \\\n        '%s--%s%s['", option->type == RAP_OPTION_TEXTS ? "*" : "",
                      option->name, option->type == RAP_OPTION_FLAG ? "" : "=");
    put_quoted(out, option->help, "[]:\\");
    if (option->type == RAP_OPTION_FLAG)
        rap_buffer_put_text(out, "']'");
    else if (option->type == RAP_OPTION_CHOICE)
        rap_buffer_format(out, "']:value:(%s)'", choice_words(option, arena));
    else
        rap_buffer_put_text(out, "']:value:_files'");
}

void rap_help_write_zsh(rap_buffer *out) {
    RAP_ARENA(scratch);
    rap_command_list commands = rap_commands(&scratch);
    rap_buffer_put_text(out, "#compdef rap\n\nif ((CURRENT == 2)); then\n    local -a names=(\n");
    for (size_t i = 0; i < commands.count; i++) {
        rap_buffer_format(out, "        %s:", commands.items[i]->name);
        put_quoted(out, commands.items[i]->summary, "");
        rap_buffer_put_u8(out, '\n');
    }
    rap_buffer_put_text(out, "    )\n    _describe command names\n    return\nfi\n\n"
                             "shift words\n((CURRENT--))\ncase $words[1] in\n");
    for (size_t i = 0; i < commands.count; i++) {
        rap_buffer_format(out, "%s)\n    _arguments -S '--help[Print help]' '*:file:_files'",
                          commands.items[i]->name);
        rap_option_list options = rap_command_options(commands.items[i], &scratch);
        for (size_t j = 0; j < options.count; j++) put_zsh_option(options.items[j], out, &scratch);
        rap_buffer_put_text(out, "\n    ;;\n");
    }
    rap_buffer_put_text(out, "esac\n");
}

static void put_fish_description(rap_buffer *out, const char *text) {
    rap_buffer_put_text(out, " -d ");
    put_quoted(out, text, "\\");
    rap_buffer_put_u8(out, '\n');
}

void rap_help_write_fish(rap_buffer *out) {
    RAP_ARENA(scratch);
    rap_command_list commands = rap_commands(&scratch);
    rap_buffer_put_text(out, "function __rap_command_is\n    set -l words (commandline -opc)\n"
                             "    test \"$words[2]\" = $argv[1]\nend\n");
    for (size_t i = 0; i < commands.count; i++) {
        const rap_command *command = commands.items[i];
        rap_buffer_format(out, "complete -c rap -n __fish_use_subcommand -f -a %s", command->name);
        put_fish_description(out, command->summary);
        rap_option_list options = rap_command_options(command, &scratch);
        for (size_t j = 0; j < options.count; j++) {
            const rap_option *option = options.items[j];
            rap_buffer_format(out, "complete -c rap -n '__rap_command_is %s' -l %s", command->name,
                              option->name);
            if (option->type == RAP_OPTION_CHOICE)
                rap_buffer_format(out, " -x -a '%s'", choice_words(option, &scratch));
            else if (option->type != RAP_OPTION_FLAG)
                rap_buffer_put_text(out, " -r");
            put_fish_description(out, option->help);
        }
    }
}
