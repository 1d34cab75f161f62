/* Help, printed to standard output from the table of commands. */
#ifndef OXP_CLI_HELP_H
#define OXP_CLI_HELP_H

#include "command.h"

extern const char help_tagline[];
extern const char help_exit_status[];

void help_overview(void);
void help_command(const cli_command *command);
void help_man_page(void);

#endif
