"""Run folders: training, resuming, evaluating, predicting and exporting."""
