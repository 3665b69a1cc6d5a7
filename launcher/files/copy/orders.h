/* What the hub asks of a spoke. Each message begins with one of these, and each last reply with the
 * spoke's trouble. transfer.h has how a list of entries is answered. */
#ifndef FILES_COPY_ORDERS_H
#define FILES_COPY_ORDERS_H

enum order {
    ORDER_START,     /* struct spoke_role -> nothing, after the first scan */
    ORDER_SCAN,      /* -> bool: it has something to give */
    ORDER_SCAN_ALL,  /* the same, also for what it does not keep */
    ORDER_GIVE,      /* a `not_before` -> its clock; its changes and reads. It then gets versions */
    ORDER_OFFER,     /* the same, for what was made before the start, in case the hub lacks that */
    ORDER_TAKE_ALL,  /* a list of all that the hub has -> bool: it has taken all of it */
    ORDER_TAKE,      /* the same, with only what has changed since the start */
    ORDER_TAKE_LAST, /* the same, but it takes only its own outputs */
};

/* In place of a version: the hub has not taken the change. */
enum { VERSION_REFUSED = -2 };

#endif
