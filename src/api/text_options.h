/* --text, --tokens, --tokenizer, --port and --cache. */
#ifndef OXP_API_TEXT_OPTIONS_H
#define OXP_API_TEXT_OPTIONS_H

#include "api/options.h"
#include "engine/external/tokenizer.h"

OXP_CHECKED oxp_status text_options_read(run_setup *setup, const oxp_options *options,
                                         const oxp_model *model);
/* Opens setup->tokenizer, unless it is open. One that is not `needed` stays NULL where there is no
 * file or no package for it. */
OXP_CHECKED oxp_status text_options_tokenizer(run_setup *setup, const oxp_options *options,
                                              const oxp_model *model, bool needed);

#endif
