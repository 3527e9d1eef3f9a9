"""The lesson's parts.

`features`, `fitted`, `facts` and `race` compute. `words` and `conclusion` put their figures into
sentences, and `sketches` draws them.
"""
