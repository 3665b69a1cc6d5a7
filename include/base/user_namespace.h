/* A user namespace lets an ordinary user make the other kinds. */
#ifndef BASE_USER_NAMESPACE_H
#define BASE_USER_NAMESPACE_H

/* Moves this process into a new one, in which its user and group stay what they are. Fails with
 * errno set. */
int user_namespace_make(void);

#endif
