#include "engine/arithmetic.h"

/* Right products, sums and averages of ONNX Runtime 1.24.2 stay within 13 units, and the weakest of
 * 24 planted weight faults, a factor of 1.0001, measured 468. This lies near their geometric mean.
 */
#define RUNTIME_UNITS 64.0
/* Between two simulations only the rounding of results and of folded weights differs: a quarter of
 * the above covers a weight that was folded in four float32 steps, on both sides, twice over. */
#define SIMULATED_UNITS 16.0

arithmetic arithmetic_of_runtime(void)
{
    return (arithmetic){RUNTIME_UNITS, .keeps_float32 = true, .table_softmax = true};
}

arithmetic arithmetic_of_simulation(void)
{
    return (arithmetic){SIMULATED_UNITS, .keeps_float32 = true, .table_softmax = true};
}

bool arithmetic_is_float32(const arithmetic *a)
{
    return !a->coarsest && !a->tf32;
}
