<?xml version="1.0" encoding="UTF-8"?>
<!-- Install the library with `sb2jvm library`, and then run:
     mvn -q compile exec:java -Dexec.args=0,0,0.1,0
     -Dcheckpoint names your own checkpoint, and -Dpython an interpreter that has sb2jvm. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>app</groupId>
  <artifactId>maven-app</artifactId>
  <version>1</version>

  <properties>
    <checkpoint>../cartpole/model.pkl</checkpoint>
    <python>python</python>
    <maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <!-- This brings sb2jvm-core and ONNX Runtime. For the Java engine, sb2jvm-core is enough. -->
    <dependency>
      <groupId>org.sb2jvm</groupId>
      <artifactId>sb2jvm-onnxruntime</artifactId>
      <version>0.3.0</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <version>3.5.0</version>
        <executions>
          <!-- Every build exports, so a change to a normaliser's statistics alone is never missed. -->
          <execution>
            <id>export-policy</id>
            <phase>compile</phase>
            <goals>
              <goal>exec</goal>
            </goals>
            <configuration>
              <executable>${python}</executable>
              <commandlineArgs>
                -m sb2jvm export "${checkpoint}" -o "${project.build.outputDirectory}/model.onnx"
              </commandlineArgs>
            </configuration>
          </execution>
          <execution>
            <id>default-cli</id>
            <configuration>
              <mainClass>app.Main</mainClass>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
