<?xml version="1.0" encoding="UTF-8"?>
<!-- Only lists the class path: the driver copies these jars to its cache and calls javac itself. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>millrace.benches</groupId>
  <artifactId>esper-baseline</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <esper.version>9.0.0</esper.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.espertech</groupId>
      <artifactId>esper-compiler</artifactId>
      <version>${esper.version}</version>
    </dependency>
    <dependency>
      <groupId>com.espertech</groupId>
      <artifactId>esper-runtime</artifactId>
      <version>${esper.version}</version>
    </dependency>
  </dependencies>
</project>
