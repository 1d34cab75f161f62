#include "api/job.h"

#include "base/spill.h"
#include "model/save.h"
#include "report/report.h"

oxp_status job_reads_model(const oxp_model *model)
{
    const block *file;
    for (size_t i = 0; model && (file = model_file_at(model, i)); i++)
        OXP_TRY(job_files_note_block(file));
    return OXP_OK;
}

oxp_status job_reads_tensors(const oxp_tensors *tensors)
{
    for (size_t i = 0; tensors && i < tensors->entries.count; i++)
        OXP_TRY(job_files_note_block(tensors->entries.items[i].tensor->owner));
    return OXP_OK;
}

oxp_status job_begin(job_files *files, const oxp_model *model, const oxp_options *options)
{
    job_files_begin(files);
    size_t budget = 0;
    OXP_TRY(options ? option_size(&budget, options, "max-memory") : OXP_OK);
    OXP_TRY(budget ? spill_begin(&files->spill, budget) : OXP_OK);
    OXP_TRY(job_reads_model(model));
    for (size_t i = 0; options && i < options->entries.count; i++) {
        OXP_TRY(job_reads_model(options->entries.items[i].model));
        OXP_TRY(job_reads_tensors(options->entries.items[i].tensors));
    }
    return OXP_OK;
}

void job_may_replace_model(const oxp_model *model)
{
    const block *file;
    for (size_t i = 0; (file = model_file_at(model, i)); i++)
        if (block_file_facts(file))
            job_files_allow(*block_file_facts(file));
}

oxp_status job_end(job_files *files, oxp_report **report, oxp_status status)
{
    /* Whatever else went wrong, the change is its likely cause. */
    oxp_status changed = error_is(status, OXP_E_CANCELLED) ? OXP_OK : job_files_unchanged();
    if (changed) {
        oxp_error_free(status);
        status = changed;
    }
    for (size_t i = 0; report && *report && !status && i < files->read.count; i++)
        status = VEC_PUSH(&(*report)->memory, &(*report)->read, files->read.items[i].facts);
    spill_end(files->spill);
    job_files_end(files);
    if (status && report) {
        oxp_report_free(*report);
        *report = NULL;
    }
    return status;
}

oxp_status job_end_with_tensors(job_files *files, oxp_tensors **tensors, oxp_status status)
{
    status = job_end(files, NULL, status);
    if (status) {
        tensor_set_free(*tensors);
        *tensors = NULL;
    }
    return status;
}

oxp_status model_require_unchanged(const oxp_model *model)
{
    const block *file;
    for (size_t i = 0; (file = model_file_at(model, i)); i++)
        OXP_TRY(block_require_unchanged(file));
    return OXP_OK;
}
