#include "os/library.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#define LOAD_FLAGS (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)

os_library *os_library_open(const char *name)
{
    return dlopen(name, LOAD_FLAGS);
}

os_library *os_library_share(const char *name)
{
    return dlopen(name, LOAD_FLAGS | RTLD_GLOBAL);
}

os_library *os_library_find(const char *name)
{
    return dlopen(name, LOAD_FLAGS | RTLD_NOLOAD);
}

void os_library_close(os_library *library)
{
    if (library)
        dlclose(library);
}

const char *os_library_error(void)
{
    return dlerror();
}

bool os_library_function(void *out, os_library *library, const char *name)
{
    void *address = dlsym(library, name);
    memcpy(out, (const void *)&address, sizeof address);
    return address != NULL;
}

bool os_library_path(os_path *out, os_library *library)
{
    struct link_map *object = NULL;
    return dlinfo(library, RTLD_DI_LINKMAP, (void *)&object) == 0 &&
           os_real_path(out, object->l_name);
}

bool os_own_path(os_path *out)
{
    static const char here = 0;
    Dl_info info;
    struct link_map *object = NULL;
    bool shared = dladdr1(&here, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
    return os_real_path(out, shared ? object->l_name : "/proc/self/exe");
}
