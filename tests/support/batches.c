/* Reads rows from standard input. For each count in the arguments, writes the raw scores and the
 * statuses of that many rows. Buffers end at their last element, so a sanitizer detects overruns. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const size_t n = strtoul(argv[i], NULL, 10);
        /* An offset of one element gives each buffer the weakest alignment that C allows. */
        model_real *rows = malloc((1 + n * COLUMNS) * sizeof *rows);
        double *scores = malloc((1 + n * SCORES) * sizeof *scores);
        unsigned char *status = malloc(1 + n), *scratch = malloc(1 + model_SCRATCH_BYTES);
        if (fread(rows + 1, sizeof *rows, n * COLUMNS, stdin) != n * COLUMNS) return 1;
        model_predict_raw_batch(rows + 1, n, scores + 1, status + 1, scratch + 1);
        fwrite(scores + 1, sizeof *scores, n * SCORES, stdout);
        fwrite(status + 1, 1, n, stdout);
        free(rows), free(scores), free(status), free(scratch);
    }
    return 0;
}
