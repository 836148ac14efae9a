import keras
import numpy as np

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.training.drivers import HostDriver


def test_litert_acts_with_the_weights_of_the_latest_update():
    driver = HostDriver(Compute(xla=False, litert=True))
    weight = keras.Variable(np.float32([[1, 2], [3, 4]]))
    act = driver.per_step(lambda x: keras.ops.matmul(x, weight), [weight])

    def learn(change):
        weight.assign_add(change)
        return change

    update, first_row = driver.update(learn), np.float32([[1, 0]])
    assert act(first_row).tolist() == [[1, 2]] and driver.uses_litert
    update(np.float32([[10, 20], [0, 0]]))
    assert act(first_row).tolist() == [[11, 22]]
