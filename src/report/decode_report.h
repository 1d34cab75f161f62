/* The report of `decode`: that of `check`, with the properties and the texts. */
#ifndef OXP_REPORT_DECODE_REPORT_H
#define OXP_REPORT_DECODE_REPORT_H

#include "decode/decode.h"
#include "report/report.h"

/* The findings' tokens, spelled. Each has no data where there is no tokenizer. */
typedef struct decode_texts {
    str source, prompt, generated, reference_generated;
    str (*choices)[2]; /* by step: our top token and the reference's */
} decode_texts;

OXP_CHECKED oxp_status decode_report(oxp_report **out, const char *path,
                                     const decode_findings *found, const decode_texts *texts,
                                     const engine *runtime);
void decode_print(buffer *out, const json_t *root, bool colour);

#endif
