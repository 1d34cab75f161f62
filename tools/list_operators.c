/* Prints the domain and the name of each operator of the simulator, for operators_page.py. */
#include "sim/sim.h"

#include <stdio.h>

static void print_operator(void *context, const char *domain, const char *op_type)
{
    fprintf(context, "%s %s\n", *domain ? domain : "ai.onnx", op_type);
}

int main(void)
{
    sim_each_operator(print_operator, stdout);
    return 0;
}
