#include "base/error.h"

oxp_status oxp_error_new(oxp_code code, const char *message)
{
    return error_new(code, "%s", message ? message : "");
}
