#include "os/socket.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

bool os_socket_pair(os_file ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
}

ptrdiff_t os_socket_move(os_file socket, void *bytes, size_t size, bool sending, int milliseconds)
{
    int flags = milliseconds < 0 ? 0 : MSG_DONTWAIT;
    struct pollfd ready = {socket, sending ? POLLOUT : POLLIN, 0};
    do {
        ssize_t moved = sending ? send(socket, bytes, size, flags | MSG_NOSIGNAL)
                                : recv(socket, bytes, size, flags);
        if (moved > 0)
            return moved;
        if (moved == 0 || (errno != EAGAIN && errno != EINTR))
            return -1;
    } while (poll(&ready, 1, milliseconds) > 0);
    return 0;
}
