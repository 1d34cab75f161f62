/* The table of commands, and parsing arguments against it. */
#ifndef OXP_CLI_TABLE_H
#define OXP_CLI_TABLE_H

#include "command.h"

extern const cli_command *const cli_commands[]; /* ends with NULL */

/* Refuses the call and returns NULL when there is none. */
const cli_command *command_find(cli_call *call, const char *name);
/* The command's own groups, then the common one, then NULL. */
const cli_group *command_group(const cli_command *command, size_t index);
/* Counts through all groups. NULL past the end. */
const cli_flag *command_flag(const cli_command *command, size_t index);

/* Sorts `arguments` into the call's operands and flags, or refuses the call. */
void parse_arguments(cli_call *call, char **arguments);
/* The earlier value that given flag number `index` overrides, if it is the last use of a flag that
 * takes one value and that value differs. Else NULL. */
const char *overridden_value(const cli_call *call, size_t index);

#endif
