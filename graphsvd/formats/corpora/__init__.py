"""The inputs of `embed` and `lsa`: documents, precomputed counts, and evaluation sets.

`sources.open_corpus` decides what a source holds. It returns a `Corpus` from `text_files`, `document_tables` or the
user's own objects, or a `CountSource` for the matrix readers.
"""
