/* What only the framework's side knows, added to a finished report of `check`. */
#include "report/check_report.h"

#include "report/json.h"
#include <onnxprobe/check.h>

static oxp_status require_check(const oxp_report *report)
{
    return report && report->print == check_print
               ? OXP_OK
               : error_new(OXP_E_ARGUMENT, "this is not a report of oxp_check");
}

oxp_status oxp_check_set_origin(oxp_report *report, size_t culprit, const char *module,
                                const char *computation, const char *source)
{
    OXP_TRY(require_check(report));
    json_doc doc = {report->root};
    json_at at = {&doc, json_array_get(json_object_get(report->root, "culprits"), culprit)};
    if (!at.value)
        return error_new(OXP_E_ARGUMENT, "the report has no culprit %zu", culprit);
    put_text(at, "module", module);
    put_text(at, "computation", computation);
    put_text(at, "source", source);
    return doc.failed ? error_memory() : OXP_OK;
}

oxp_status oxp_check_add_note(oxp_report *report, const char *trap, const char *detail)
{
    OXP_TRY(require_check(report));
    json_doc doc = {report->root};
    json_at list = {&doc, json_object_get(report->root, trap ? "traps" : "notes")};
    json_at note = put_object(list, NULL);
    if (trap)
        put_text(note, "kind", trap);
    else
        put_array(note, "nodes");
    put_text(note, "detail", detail);
    return doc.failed ? error_memory() : OXP_OK;
}
