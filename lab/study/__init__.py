"""Who gains, who gives, and what privacy costs: two papers' experiments on a consortium's logs."""
