/* The files that one decoder is made of, as Optimum and the genai builder lay them out. */
#ifndef OXP_INPUTS_DECODER_FILES_H
#define OXP_INPUTS_DECODER_FILES_H

#include "inputs/decoder/ports.h"
#include "inputs/inputs.h"
#include "io/folder.h"

typedef enum file_role {
    FILE_ENCODER,
    FILE_FIRST, /* takes the prompt */
    FILE_LATER, /* takes a past; often the same file */
    FILE_ROLES
} file_role;

/* Start from {0}, and free it after a failure too. */
typedef struct decoder_files {
    decoder_ports *of[FILE_ROLES]; /* the encoder may be NULL */
    const input_options *inputs;   /* gives the inputs that have no role */
    oxp_model *loaded[FILE_ROLES];
    arena memory;
} decoder_files;

/* `model` in the role that it has, with the files beside it in the others. Refuses what is not
 * clearly a decoder. */
OXP_CHECKED oxp_status decoder_files_open(decoder_files *out, const oxp_model *model,
                                          const input_options *inputs, bool with_encoder);
void decoder_files_free(decoder_files *files);
/* Whether steps take another path than the prompt: another file, or another branch. */
bool decoder_has_step_path(const decoder_files *files);

/* A file of each decoder in `folder` or its onnx/: the merged one and the split one, if both are
 * there. None is an error. */
OXP_CHECKED oxp_status decoder_folder_list(path_list *out, arena *memory, const char *folder,
                                           const monitor *watcher);

#endif
