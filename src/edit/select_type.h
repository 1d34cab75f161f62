/* The terms `shape=` and `dtype=` of a selector. */
#ifndef OXP_EDIT_SELECT_TYPE_H
#define OXP_EDIT_SELECT_TYPE_H

#include "model/model.h"

/* Adds "batch,3,?,224". */
void shape_subject(buffer *out, const value_type *type);
/* `pattern` is such as "1,64,*,*", "[...,768]" or "1x3x224x224". */
bool shape_matches(const char *pattern, const value_type *type);
/* NumPy's name for a type that ONNX or C calls otherwise; else `text` itself. */
const char *dtype_usual_name(const char *text);

#endif
