/* --html FILE, for any command whose table holds CLI_HTML_FLAG. */
#ifndef OXP_CLI_PAGE_FLAG_H
#define OXP_CLI_PAGE_FLAG_H

#include "command.h"

/* Before the job, which may be long: refuses a page that could not be written, or that would
 * replace another file of the call. */
oxp_status page_flag_check(cli_call *call);
/* Asks the job for what only a page draws, if one is to be written. */
oxp_status page_flag_want_pictures(cli_call *call);
oxp_status page_flag_write(const cli_call *call, oxp_report *report);

#endif
