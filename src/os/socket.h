/* A line of bytes between two processes. */
#ifndef OXP_OS_SOCKET_H
#define OXP_OS_SOCKET_H

#include "os/file.h"

bool os_socket_pair(os_file ends[2]);
/* Sends or receives some of the bytes, and tells how many: 0 when none could move within about
 * `milliseconds`, and negative when the other end is gone. Negative `milliseconds` set no limit. */
ptrdiff_t os_socket_move(os_file socket, void *bytes, size_t size, bool sending, int milliseconds);

#endif
