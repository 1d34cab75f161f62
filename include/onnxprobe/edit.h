/* Changing a model, and cutting a part out of one (docs/reference/editing.md).
 *
 * Steps are options, applied in the order given: "select", "set-op", "set", "unset", "set-input",
 * "remove", "insert-after", "replace-with", "lower", "rename", "rewire", "add-output",
 * "drop-output", "set-weight", "set-shape" and "prune". "set" and "set-weight" also take named
 * tensors in memory, and "replace-with" a model. */
#ifndef ONNXPROBE_EDIT_H
#define ONNXPROBE_EDIT_H

#include <onnxprobe/model.h>
#include <onnxprobe/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The options are the flags of `onnxprobe edit` and `onnxprobe extract`; "output" is required.
 * When a verification fails, nothing is written and the report's outcome says so. */
OXP_API OXP_CHECKED oxp_status oxp_edit(oxp_report **out, const oxp_model *model,
                                        const oxp_options *options);
OXP_API OXP_CHECKED oxp_status oxp_extract(oxp_report **out, const oxp_model *model,
                                           const oxp_options *options);

/* For edits that are computed: a copy of a model that changes in place. It serves one call at a
 * time. Its nodes and values stay valid for as long as it lives, even once they are removed. */
typedef struct oxp_editor oxp_editor;
typedef struct oxp_node oxp_node;

/* `model` is not changed, and may be freed first. */
OXP_API OXP_CHECKED oxp_status oxp_editor_new(oxp_editor **out, const oxp_model *model);
OXP_API void oxp_editor_free(oxp_editor *editor);

/* Applies steps, with `node` selected unless it is NULL. "from" and "to" then cut as `extract`
 * does. The options for the engine and the inputs serve steps that measure shapes. After a failure
 * the steps before it have been applied. */
OXP_API OXP_CHECKED oxp_status oxp_editor_apply(oxp_editor *editor, oxp_node *node,
                                                const oxp_options *steps);
/* Validates the edits, puts the declared shapes right, and gives the result as a model of its own.
 * Options: "allow-unknown-ops", and those for the engine and the inputs. */
OXP_API OXP_CHECKED oxp_status oxp_editor_finish(oxp_model **out, oxp_editor *editor,
                                                 const oxp_options *options);
/* The same into a file, with the options of oxp_edit that are not steps. */
OXP_API OXP_CHECKED oxp_status oxp_editor_save(oxp_report **out, oxp_editor *editor,
                                               const oxp_options *options);

/* Each of these gives a list that is borrowed until the next call on the editor: the nodes that
 * match (all for a NULL selector), those selected after the last step, and those that read a value.
 */
OXP_API OXP_CHECKED oxp_status oxp_editor_select(oxp_node *const **nodes, size_t *count,
                                                 oxp_editor *editor, const char *selector);
OXP_API oxp_node *const *oxp_editor_selection(const oxp_editor *editor, size_t *count);
OXP_API OXP_CHECKED oxp_status oxp_editor_consumers(oxp_node *const **nodes, size_t *count,
                                                    oxp_editor *editor, const oxp_value *value);
/* A value of the main graph. */
OXP_API OXP_CHECKED oxp_status oxp_editor_find(const oxp_value **out, oxp_editor *editor,
                                               const char *name);
OXP_API int oxp_editor_has_value(const oxp_editor *editor, const oxp_value *value);

/* Runs the model as it now is, and notes the type and shape of every value. */
OXP_API OXP_CHECKED oxp_status oxp_editor_measure(oxp_editor *editor, const oxp_options *options);
/* What was noted of a value, measured again first if an edit may have changed it. `type` is named
 * as in tensor.h, and `dims` has room for OXP_MAX_RANK sizes. */
#define OXP_MAX_RANK 32
OXP_API OXP_CHECKED oxp_status oxp_editor_shape(const char **type, int *rank, int64_t *dims,
                                                oxp_editor *editor, const oxp_value *value,
                                                const oxp_options *options);

OXP_API int oxp_node_is_removed(const oxp_node *node);
/* Its name, or as in reports "#INDEX" where that is empty or not unique. */
OXP_API const char *oxp_node_name(const oxp_node *node, size_t *size);
OXP_API const char *oxp_node_op(const oxp_node *node, size_t *size);
OXP_API const char *oxp_node_domain(const oxp_node *node, size_t *size);
/* Its position in its graph in the file that was loaded; -1 for a new node. */
OXP_API int64_t oxp_node_index(const oxp_node *node);
OXP_API size_t oxp_node_input_count(const oxp_node *node);
OXP_API size_t oxp_node_output_count(const oxp_node *node);
/* NULL where there is none. */
OXP_API const oxp_value *oxp_node_input(const oxp_node *node, size_t slot);
OXP_API const oxp_value *oxp_node_output(const oxp_node *node, size_t slot);
OXP_API oxp_node *oxp_value_producer(const oxp_value *value);
/* The attributes as new sets: numbers and strings as scalars or vectors in `plain`, and tensors in
 * `tensors`. The operator's defaults are included, and subgraphs are not. */
OXP_API OXP_CHECKED oxp_status oxp_node_attributes(oxp_tensors **plain, oxp_tensors **tensors,
                                                   const oxp_node *node);

#ifdef __cplusplus
}
#endif
#endif
