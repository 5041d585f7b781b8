# GSM8K word problems, with the two stages of Kojima et al. (2022). Add --samples 5 for self-consistency.
#   spreadgate eval test.jsonl --task examples/eval/gsm8k.yaml --model MODEL
template: "Q: {question}\nA: {answer}"
retrievers: [zero]
inferencer: reasoning
stages:
  - " Let's think step by step."
  - "\nTherefore, the answer (arabic numerals) is"
max_tokens: 256
answer_tokens: 12
metrics: [numeric]
