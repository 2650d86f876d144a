from fitline_trainer.descent.newton import loss_sums

__all__ = ["loss_sums"]
