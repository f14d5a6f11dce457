/* Turns a command line and the environment into checked arguments. */
#pragma once

#include "cli/command.h"

/* argv[0] is the command's name. Gives NULL if the user asked for help. Errors are RAP_USAGE. */
RAP_MUST_USE rap_status rap_arguments_parse(const rap_command *command, int argc, char **argv,
                                            rap_arena *arena, rap_arguments **out);
