# SST-2 sentiment, as in OpenICL: eight nearest examples, and the label under which the prompt is likeliest.
#   spreadgate eval dev.tsv --examples train.tsv --task examples/eval/sst2.yaml --model MODEL
template: "{label} Movie Review: {sentence}"
answer: label
labels: {0: Negative, 1: Positive}
retrievers: [top-k]
shots: 8
inferencer: ppl
metrics: [accuracy]
