# German to English, as in OpenICL: the one example that shares most words with the query.
#   spreadgate eval source.de --answers reference.en --task examples/eval/german_to_english.yaml --model MODEL
# A table with the columns de and en needs no --answers.
template: "{de} = {en}"
retrievers: [bm25]
shots: 1
inferencer: generation
metrics: [bleu]
