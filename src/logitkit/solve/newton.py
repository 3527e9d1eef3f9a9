from logitkit.solve.steps.newton import Newton as Newton
