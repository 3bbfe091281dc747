
/* ---- The entry point for `treec.native` ----
 *
 * Calling a built-in function costs a tenth of a ctypes call. This needs only a few parts of the
 * stable ABI, so it is built without Python's headers and is not linked against Python. */

#include <stdlib.h>

#ifdef _WIN32
#define NAME_EXPORT __declspec(dllexport)
#else
#define NAME_EXPORT
#endif

typedef struct {
    void *data, *owner;
    ptrdiff_t bytes, item_bytes;
    int is_read_only, dimensions;
    char *format;
    ptrdiff_t *shape, *strides, *suboffsets;
    void *internal;
} NAME_buffer;

enum { NAME_WRITABLE = 0x01, NAME_STRIDED = 0x18 };

NAME_EXPORT struct {
    int (*get_buffer)(void *object, NAME_buffer *buffer, int flags);
    void (*release_buffer)(NAME_buffer *buffer);
    long (*as_long)(void *object);
    void *(*from_long)(long value);
    void *(*release_gil)(void);
    void (*acquire_gil)(void *thread_state);
    void *(*no_memory)(void);
} NAME_python;

enum { NAME_LEAVES = -1, NAME_UNSUPPORTED_LAYOUT = -1 };

/* Write the node index of each row's leaf in each tree to `out`. */
__attribute__((cold)) static int NAME_find_leaf_nodes(const NAME_tables *model, NAME_rows rows,
                                                      uint32_t *out, unsigned char *status) {
    int batch_status = 0;
    for (size_t r = 0; r < rows.count; r++, out += NAME_TREE_COUNT) {
        NAME_rows row = {rows.values + r * rows.row_stride, 1, 0, rows.column_stride};
        NAME_ordinal ordinals[NAME_ROW_ORDINALS];
#ifdef NAME_DERIVED_COUNT
        NAME_real extended[NAME_EXTENDED_COLUMNS];
        NAME_derive_features(row.values, 1, 0, row.column_stride, extended, 1);
        row.values = extended;
        row.column_stride = 1;
#endif
        batch_status |= status[r] = (unsigned char)NAME_check_rows(model, row, status + r);
        NAME_compute_ordinals(model, row, ordinals);
        for (size_t t = 0; t < NAME_TREE_COUNT; t++) {
            const NAME_node *node = model->nodes + model->trees[t].root;
            while (node->child) node = NAME_select_child(model, node, ordinals);
            out[t] = (uint32_t)(node - model->nodes);
        }
    }
    return batch_status;
}

static int NAME_is_supported_layout(const NAME_buffer *matrix) {
    return matrix->dimensions == 2 && matrix->shape[1] == NAME_N_FEATURES &&
           matrix->item_bytes == sizeof(NAME_real) &&
           (matrix->strides[0] | matrix->strides[1]) >= 0 &&
           ((uintptr_t)matrix->data | matrix->strides[0] | matrix->strides[1]) %
               sizeof(NAME_real) == 0;
}

static void *NAME_predict_buffer(const NAME_tables *model, int output, const NAME_buffer *matrix,
                                 void *out, unsigned char *status) {
    if (!NAME_is_supported_layout(matrix)) return NAME_python.from_long(NAME_UNSUPPORTED_LAYOUT);
    const NAME_rows rows = {matrix->data, matrix->shape[0], matrix->strides[0] / sizeof(NAME_real),
                            matrix->strides[1] / sizeof(NAME_real)};
    void *scratch = NULL;
    if (rows.count >= NAME_MIN_BLOCK_ROWS && !(scratch = malloc(NAME_SCRATCH_BYTES))) {
        return NAME_python.no_memory();
    }
    /* For one row, releasing the GIL would cost more than the prediction. */
    void *thread_state = rows.count > 1 ? NAME_python.release_gil() : NULL;
    const int batch_status =
        output == NAME_LEAVES ? NAME_find_leaf_nodes(model, rows, out, status)
                              : NAME_predict_rows(model, rows.values, rows.count, rows.row_stride,
                                                  rows.column_stride, output, out, status, scratch);
    if (thread_state) NAME_python.acquire_gil(thread_state);
    free(scratch);
    return NAME_python.from_long(batch_status);
}

/* call(output, X, out[, status]), bound to the tables. The caller sizes `out` and `status`. */
NAME_EXPORT void *NAME_call(void *tables, void *const *arguments, ptrdiff_t count) {
    const int flags[] = {0, NAME_STRIDED, NAME_WRITABLE, NAME_WRITABLE};
    NAME_buffer buffers[4];
    ptrdiff_t buffer_count = 0;
    void *result = NULL;
    buffers[3].data = NULL;
    while (buffer_count < count &&
           !NAME_python.get_buffer(buffer_count ? arguments[buffer_count] : tables,
                                   buffers + buffer_count, flags[buffer_count])) {
        buffer_count++;
    }
    if (buffer_count == count) {
        const int output = (int)NAME_python.as_long(arguments[0]);
        result = NAME_predict_buffer(buffers[0].data, output, buffers + 1, buffers[2].data,
                                     buffers[3].data);
    }
    while (buffer_count) NAME_python.release_buffer(buffers + --buffer_count);
    return result;
}
