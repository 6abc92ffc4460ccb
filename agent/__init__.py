"""The gateway's side: reads alerts, predicts, trains and contributes."""
