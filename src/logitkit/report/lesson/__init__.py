"""The lesson: `features`, `facts` and `race` compute, `words` tells and `sketches` draws."""
