/* Numbers in a text file, one a line or separated, as tools dump them and spreadsheets save them.
 */
#ifndef OXP_IO_NUMBERS_H
#define OXP_IO_NUMBERS_H

#include "base/arena.h"

typedef struct number_row {
    size_t line;
    const double *values; /* valid during the visit */
    size_t count;
    /* The most that any of them is written with, trailing zeros included. */
    int digits, decimals;
    int fewest_decimals; /* of those that are finite */
    bool plain_integers; /* none has a decimal sign or an exponent */
} number_row;

typedef oxp_status (*number_visitor)(void *context, const number_row *row);

/* Visits each line that holds numbers. Blank lines, comments and a title or a header above the
 * numbers are skipped. With `integers`, no comma is a decimal sign. Errors name the line. */
OXP_CHECKED oxp_status numbers_read(str text, bool integers, number_visitor visit, void *context);

#endif
