# Every retriever on SST-2, side by side, with settings small enough for a laptop.
#   spreadgate eval dev.tsv --examples train.tsv --task examples/eval/sst2_retrievers.yaml --model MODEL
template: "Review: {sentence}\nSentiment: {label}"
labels: {0: negative, 1: positive}
retrievers: [random, zero, fix-k, bm25, top-k, vote-k, fast-vote-k, dpp, mdl, entropy, local-entropy, ids]
shots: 4
inferencer: direct
limit: 100
mdl_sets: 5
entropy_orders: 6
ids_rounds: 2
max_tokens: 32
