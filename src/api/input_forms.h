/* What -i takes besides tensor files: an image, or one row of a file of samples. */
#ifndef OXP_API_INPUT_FORMS_H
#define OXP_API_INPUT_FORMS_H

#include "api/options.h"
#include "io/preprocess.h"
#include "io/tensor_file.h"

OXP_CHECKED oxp_status image_options_read(image_options *out, const oxp_options *options);
/* Fails if any of IMAGE_KEYS is given, so that none is ignored in silence. */
OXP_CHECKED oxp_status image_options_refuse(const oxp_options *options, const char *because);

/* By its content, or else by its name. */
bool path_is_image(const char *path);
/* The input that an image without a name is for: the first that is not given and can take one. */
const oxp_value *input_for_image(const oxp_model *model, const run_setup *setup);
/* Fills the whole batch with the image. `input` may be NULL. The steps go to `watcher`. */
OXP_CHECKED oxp_status image_input_read(oxp_tensor **out, const char *path, const oxp_value *input,
                                        const oxp_options *options, const input_options *steering,
                                        const monitor *watcher);

/* For reading `value` from a text file; false if it is NULL. */
bool declare_value(declared_tensor *out, const oxp_value *value, const input_options *steering);

/* Whether no such file exists, and the path has the form FILE[ROW] or FILE[KEY][ROW]. */
bool path_is_row(const char *path);
OXP_CHECKED oxp_status row_input_read(oxp_tensor **out, const char *path, const oxp_value *input);

#endif
