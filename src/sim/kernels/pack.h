/* Reading a product's operands: widening, transposing and unfolding them on the way into the layout
 * that the kernels want. */
#ifndef OXP_SIM_KERNELS_PACK_H
#define OXP_SIM_KERNELS_PACK_H

#include "sim/kernels/kernels.h"
#include "sim/kernels/product.h"

/* A rectangle of one matrix of a batch. */
typedef struct matrix_part {
    size_t batch;
    size_t row, rows;
    size_t column, columns;
} matrix_part;

static inline size_t matrix_corner(const matrix *m, matrix_part part)
{
    return layout_start(&m->at, part.batch) + part.row * m->at.row_stride +
           part.column * m->at.column_stride;
}

static inline bool holds_floats(const matrix *m)
{
    return m->form == FORM_STORED && m->type == DT_FLOAT32;
}

/* The elements `index`, `index + stride`, ... of the matrix's array. */
void matrix_read(double *out, const kernel_set *kernels, const matrix *m, size_t index,
                 size_t stride, size_t count);
/* The size of an element, or 0 when several share a byte. */
size_t matrix_element_size(const matrix *m);

/* The part itself, if a tile can read it as it lies; else NULL. */
const double *left_in_place(const kernel_set *kernels, const matrix *a, matrix_part part);
/* Into tile_rows rows, LEFT_STRIDE apart. */
void pack_left(double *out, const kernel_set *kernels, const matrix *a, matrix_part part);
/* At most BLOCK_DEPTH by MAX_BLOCK_COLUMNS of p->b, or of its patches, into panels of tile_columns
 * that lie `panel_stride` apart. */
void pack_right(double *out, size_t panel_stride, const kernel_set *kernels, const product *p,
                matrix_part part);
/* The same for any depth of an operand that holds_floats, into panels of DRAFT_COLUMNS. */
void pack_floats(float *out, size_t panel_stride, const kernel_set *kernels, const product *p,
                 matrix_part part);

#endif
