"""Tests an exported jar under many virtual threads, which the JDK that runs the Java tests may lack."""

import pytest

from cases import case
from environments.build import interpreter
from java_programs import compile_main, run_main


@pytest.mark.trainers
def test_ten_thousand_virtual_threads_sample_from_one_agent_in_a_small_heap(tmp_path):
    home = interpreter("jdk25").parents[1] / "lib" / "jvm"
    jar = case("sb2/ppo2-cnn").export(tmp_path / "camera.jar", "--format", "jar", "--sampling")
    statements = """
        Camera agent = new Camera();
        float[] frame = new float[Camera.OBSERVATION_SIZE];
        List<Callable<float[]>> calls = Collections.nCopies(10_000, () -> agent.sampleAction(frame));
        int actions = 0;
        try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
          for (Future<float[]> call : threads.invokeAll(calls)) {
            actions += call.get().length / Camera.ACTION_SIZE;
          }
        }
        System.out.println(actions);
    """
    compile_main(statements, tmp_path, jar, home=home)
    assert run_main(tmp_path, jar, home=home, flags=["-Xmx64m"]) == ["10000"]
