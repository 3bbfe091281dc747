/* ---- Batch traversal: a block of rows descends one tree while that tree is in the cache ----
 *
 * Every row first takes `unchecked_depth` steps. Rows that have not reached a leaf are queued and
 * advance a few steps at a time, so that a deep leaf does not delay the other rows. */

typedef struct {
    const NAME_node *node;
    const NAME_ordinal *ordinals;
} NAME_cursor;

typedef struct {
    NAME_sum sums[NAME_BLOCK_ROWS * NAME_SUM_COUNT];
    NAME_ordinal ordinals[(NAME_BLOCK_ROWS + 1) * NAME_ROW_ORDINALS];
#if !NAME_COMPARES_BITS
    NAME_ordinal rank_buffer[NAME_STRIP_ROWS * NAME_SPLIT_COLUMNS];
#endif
    NAME_cursor cursors[NAME_IS_UNBALANCED ? NAME_BLOCK_ROWS + NAME_CURSOR_COUNT : 1];
    uint32_t leaf_codes[NAME_BLOCK_ROWS + 1];
    unsigned char is_invalid[NAME_BLOCK_ROWS];
} NAME_workspace;

/* Record a row's node, and queue a cursor unless it is a leaf. Return the new end of the queue. */
NAME_INLINE NAME_cursor *NAME_save_cursor(NAME_workspace *workspace, NAME_cursor *end,
                                          const NAME_node *node, const NAME_ordinal *ordinals,
                                          size_t row) {
    workspace->leaf_codes[row] = (uint32_t)node->low;
    if (!NAME_IS_UNBALANCED) return end;
    NAME_PREFETCH(node + node->child);
    end->node = node;
    end->ordinals = ordinals;
    return end + (node->child != 0);
}

NAME_NOINLINE NAME_cursor *NAME_start_traversals(const NAME_tables *model, const NAME_node *root,
                                                 size_t step_count, size_t row,
                                                 NAME_workspace *workspace, NAME_cursor *end) {
    const NAME_ordinal *ordinals = workspace->ordinals + row * NAME_ROW_ORDINALS;
    const NAME_node *nodes[NAME_CURSOR_COUNT];
    NAME_UNROLL
    for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
        nodes[i] = NAME_select_child(model, root, ordinals + i * NAME_ROW_ORDINALS);
    }
    for (size_t level = 1; level < step_count; level++) {
        NAME_UNROLL
        for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
            nodes[i] = NAME_select_child(model, nodes[i], ordinals + i * NAME_ROW_ORDINALS);
        }
    }
    NAME_UNROLL
    for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
        end = NAME_save_cursor(workspace, end, nodes[i], ordinals + i * NAME_ROW_ORDINALS, row + i);
    }
    return end;
}

NAME_NOINLINE NAME_cursor *NAME_resume_traversals(const NAME_tables *model,
                                                  const NAME_cursor *cursors, size_t step_count,
                                                  NAME_workspace *workspace, NAME_cursor *end) {
    const NAME_node *nodes[NAME_CURSOR_COUNT];
    NAME_UNROLL
    for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) nodes[i] = cursors[i].node;
    for (size_t level = 0; level < step_count; level++) {
        NAME_UNROLL
        for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
            nodes[i] = NAME_select_child(model, nodes[i], cursors[i].ordinals);
        }
    }
    NAME_UNROLL
    for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
        const size_t row =
            (uint32_t)(cursors[i].ordinals - workspace->ordinals) / NAME_ROW_ORDINALS;
        end = NAME_save_cursor(workspace, end, nodes[i], cursors[i].ordinals, row);
    }
    return end;
}

/* Prefetch the `line_count` cache lines that are assigned to this group of rows. */
NAME_INLINE void NAME_prefetch_lines(const void *first, size_t line_count, size_t group) {
    for (size_t i = 0; i < line_count; i++) {
        NAME_PREFETCH((const char *)first + (group * line_count + i) * 64);
    }
}

static void NAME_add_block(const NAME_tables *model, NAME_rows rows, NAME_workspace *workspace) {
    const size_t group_count = (rows.count + NAME_CURSOR_COUNT - 1) / NAME_CURSOR_COUNT,
                 padded_count = group_count * NAME_CURSOR_COUNT;
    /* The cursors that pad the last group need valid ordinals too. */
    memset(workspace->ordinals + rows.count * NAME_ROW_ORDINALS, 0,
           (padded_count + 1 - rows.count) * NAME_ROW_ORDINALS * sizeof(NAME_ordinal));
    NAME_compute_block_ordinals(model, rows, workspace->ordinals, workspace->rank_buffer);
    for (const NAME_tree *tree = model->trees; tree < model->trees + NAME_TREE_COUNT; tree++) {
        const NAME_tree *next = tree + 1 < model->trees + NAME_TREE_COUNT ? tree + 1 : model->trees;
        size_t node_lines = 2 * sizeof(NAME_node) * next->leaf_count / 64 / group_count;
        size_t leaf_lines =
            NAME_LEAF_WIDTH * sizeof(NAME_sum) * next->leaf_count / 64 / group_count;
        NAME_cursor *end = workspace->cursors;
        /* A few rows visit only a few nodes of a large tree, and each visit misses the cache.
         * Single steps let many of those loads overlap. */
        const int is_cold = NAME_IS_UNBALANCED && node_lines + leaf_lines > 8 * NAME_CURSOR_COUNT;
        const size_t first_step_count = is_cold ? 4 : tree->unchecked_depth,
                     step_count = is_cold ? 1 : 3;
        if (NAME_TREE_COUNT == 1 || is_cold) node_lines = leaf_lines = 0;
        for (size_t group = 0; group < group_count; group++) {
            NAME_prefetch_lines(model->nodes + next->root, node_lines, group);
            NAME_prefetch_lines(model->leaves + (size_t)next->first_leaf * NAME_LEAF_WIDTH,
                                leaf_lines, group);
            end = NAME_start_traversals(model, model->nodes + tree->root, first_step_count,
                                        group * NAME_CURSOR_COUNT, workspace, end);
        }
        while (NAME_IS_UNBALANCED && end != workspace->cursors) {
            const NAME_cursor *last = end;
            for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
                end[i].node = model->nodes + NAME_NODE_COUNT - 1; /* a leaf */
                end[i].ordinals = workspace->ordinals + padded_count * NAME_ROW_ORDINALS;
            }
            end = workspace->cursors;
            for (const NAME_cursor *group_cursors = workspace->cursors; group_cursors < last;
                 group_cursors += NAME_CURSOR_COUNT) {
                end = NAME_resume_traversals(model, group_cursors, step_count, workspace, end);
            }
        }
        for (size_t row = 0; row < rows.count; row++) {
            NAME_add_leaf(model, tree, workspace->leaf_codes[row],
                          workspace->sums + NAME_SUM_INDEX(row, NAME_OUTPUT_OFFSET(tree)));
        }
    }
}
