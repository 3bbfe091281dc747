"""User-defined functions: the native kernel inside an engine that passes rows as Arrow arrays.

a table's schema ──Binder──▶ column indices, and the ArrowScorer for their types ──▶ the UDF
"""
