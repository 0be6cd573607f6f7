/* What `Serials` does in Python, as the hash slot of a type. It gives the same numbers.
 *
 * It calls only functions of Python's stable ABI, so it needs no headers and serves every version.
 */
#include <stddef.h>

typedef void Object;
typedef ptrdiff_t (*Hash)(Object *);

extern Object *PyWeakref_NewRef(Object *, Object *), *PyIter_Next(Object *);
extern Object *PyObject_CallFunctionObjArgs(Object *, ...);
extern void Py_DecRef(Object *), PyObject_GC_UnTrack(Object *), *PyType_GetSlot(Object *, int);
extern int PyList_Append(Object *, Object *);
extern ptrdiff_t PyLong_AsSsize_t(Object *);

enum { HASH_SLOT = 59, WORDS_TO_HASH_SLOT = 13, WORDS_TO_CACHED_HASH = 2 };

static Object *numbers, *links, *prune;
static size_t header; /* the bytes with which every object begins */
static ptrdiff_t prune_at;

static void *word(Object *object, size_t nth) {
    return (char *)object + header + nth * sizeof(void *);
}

static ptrdiff_t take_integer(Object *integer) {
    ptrdiff_t value = integer ? PyLong_AsSsize_t(integer) : -1;
    Py_DecRef(integer);
    return value;
}

static ptrdiff_t serial_of(Object *instance) {
    Object *link = PyWeakref_NewRef(instance, NULL);
    if (!link) return -1;
    ptrdiff_t *cached = word(link, WORDS_TO_CACHED_HASH), serial = *cached;
    if (serial == -1 && PyList_Append(links, link) == 0) {
        serial = *cached = take_integer(PyIter_Next(numbers));
        PyObject_GC_UnTrack(link); /* it can be in no cycle */
        if (serial > prune_at && (prune_at = take_integer(PyObject_CallFunctionObjArgs(prune, NULL))) == -1)
            serial = -1;
    }
    Py_DecRef(link);
    return serial;
}

/* The caller keeps the three objects alive. */
void begin(Object *new_numbers, Object *new_links, Object *new_prune, size_t new_header) {
    numbers = new_numbers, links = new_links, prune = new_prune, header = new_header;
}

/* Python sets the slot anew if the type's `__hash__` is changed. */
void speed_up(Object *type) {
    Hash *slot = word(type, WORDS_TO_HASH_SLOT);
    if ((void *)*slot == PyType_GetSlot(type, HASH_SLOT)) *slot = serial_of;
}
