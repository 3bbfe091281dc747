/* ---- Traversal: several trees are descended in lockstep, without branches ---- */

NAME_INLINE const NAME_node *NAME_select_child(const NAME_tables *model, const NAME_node *node,
                                               const NAME_ordinal *ordinals) {
    const NAME_ordinal offset = (NAME_ordinal)(ordinals[node->column] - node->low);
#if NAME_HAS_SETS
    const size_t bit = ((size_t)node->first_bit + offset) & -(size_t)(offset < node->span);
    return node + (node->child + (size_t)(model->set_bitmap[bit / 32] >> bit % 32 & 1));
#else
    (void)model;
    return node + (node->child + (size_t)(offset < node->span));
#endif
}

NAME_INLINE void NAME_add_leaf(const NAME_tables *model, const NAME_tree *tree, size_t leaf,
                               NAME_sum *sums) {
    const NAME_sum *values = model->leaves + (tree->first_leaf + leaf) * NAME_LEAF_WIDTH;
    NAME_sum new_sums[NAME_LEAF_WIDTH];
    for (size_t k = 0; k < NAME_LEAF_WIDTH; k++) {
        new_sums[k] = NAME_ACCUMULATE(NAME_OUTPUT_OFFSET(tree), sums[k], values[k]);
    }
    memcpy(sums, new_sums, sizeof new_sums);
}

NAME_NOINLINE void NAME_add_row_scalar(const NAME_tables *model, NAME_rows row, NAME_sum *sums) {
    NAME_ALIGN_STACK();
    NAME_ordinal ordinals[NAME_ROW_ORDINALS];
    row.count = 1; /* lets the compiler prove that `ordinals` is large enough */
    NAME_compute_ordinals(model, row, ordinals);
    for (size_t first = 0; first < NAME_TREE_COUNT; first += NAME_CURSOR_COUNT) {
        const NAME_tree *trees = model->trees + first;
        const NAME_node *nodes[NAME_CURSOR_COUNT];
        NAME_UNROLL
        for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
            nodes[i] = model->nodes + trees[first + i < NAME_TREE_COUNT ? i : 0].root;
        }
        for (size_t level = 0, end = trees->unchecked_depth; level < end; level++) {
            unsigned has_children = 0;
            NAME_UNROLL
            for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
                nodes[i] = NAME_select_child(model, nodes[i], ordinals);
            }
            if (!NAME_IS_UNBALANCED || level + 1 < end) continue;
            NAME_UNROLL
            for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) has_children |= nodes[i]->child;
            end += has_children ? 2 : 0;
        }
        NAME_UNROLL
        for (size_t i = 0; i < NAME_CURSOR_COUNT; i++) {
            if (first + i >= NAME_TREE_COUNT) continue;
            NAME_add_leaf(model, trees + i, nodes[i]->low, sums + NAME_OUTPUT_OFFSET(trees + i));
        }
    }
}
