#include "model/rules.h"

oxp_status check_operator_rules(const oxp_node *node)
{
    (void)node;
    return OXP_OK;
}
