from logitkit.solve.steps.descent import GradientDescent as GradientDescent
