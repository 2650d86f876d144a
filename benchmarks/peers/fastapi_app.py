"""The usual hand-written model server: pydantic validates, scikit-learn predicts."""

import os
from operator import attrgetter

import joblib
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel, create_model

FEATURES = os.environ["FEATURES"].split(",")
Row = create_model("Row", **dict.fromkeys(FEATURES, (float, ...)))
values = attrgetter(*FEATURES)
model = joblib.load(os.environ["MODEL"])
app = FastAPI()


class Question(BaseModel):
    rows: list[Row]


class Answer(BaseModel):
    predictions: list[float]


@app.post("/predict")
async def predict(question: Question) -> Answer:
    return Answer(predictions=model.predict(np.array([values(row) for row in question.rows])).tolist())
