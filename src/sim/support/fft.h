/* The discrete Fourier transform of any length, in n log n steps. */
#ifndef OXP_SIM_SUPPORT_FFT_H
#define OXP_SIM_SUPPORT_FFT_H

#include "sim/op.h"

typedef struct phasor {
    double re, im;
} phasor;

/* Its tables end with the call. Threads may share one. */
typedef struct fft_plan {
    size_t length;
    size_t room; /* a power of two: the phasors that a buffer must hold */
    phasor *roots;
    phasor *chirp, *filter; /* NULL when the length is a power of two */
} fft_plan;

/* `length` is from 1 to MAX_ELEMENTS. */
OXP_CHECKED oxp_status fft_plan_new(fft_plan *out, op_call *call, size_t length);
/* The forward transform, in place, of the first `length` of `room` phasors. */
void fft_forward(const fft_plan *plan, phasor *values);

#endif
